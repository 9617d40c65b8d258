use std::borrow::Cow;

use client::{BaseUrl, Fault, Reply, Upstream};
use resilience::{CircuitBreaker, InvalidSetting};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Source, SourceError};
use crate::joke::Joke;

const LONGEST_JOKE: usize = 4096;

pub(crate) struct JokeApi {
    upstream: Upstream,
    /// A URL with a query of its own has already said which jokes it wants.
    ask_for_nerdy: bool,
}

impl JokeApi {
    pub(crate) fn new(url: BaseUrl) -> Result<Self, InvalidSetting> {
        Ok(Self {
            ask_for_nerdy: url.url().query().is_none(),
            upstream: super::upstream("joke-api", url)?,
        })
    }

    pub(crate) fn breaker(&self) -> Option<&CircuitBreaker> {
        self.upstream.policy().breaker()
    }
}

impl Source for JokeApi {
    type Item = Joke;

    async fn fetch(&self) -> Result<Joke, SourceError> {
        let call = self.upstream.get("");
        let call = if self.ask_for_nerdy { call.query("limitTo", "nerdy") } else { call };
        Ok(call.send(read_joke).await?)
    }
}

#[derive(Deserialize)]
struct Answer<'a> {
    r#type: Option<String>,
    #[serde(borrow)]
    value: &'a RawValue,
}

#[derive(Deserialize)]
struct Wrapped<'a> {
    #[serde(borrow)]
    joke: Cow<'a, str>,
}

fn read_joke(reply: Reply) -> Result<Joke, Fault> {
    let body = reply.success()?.body;
    let Answer { r#type, value } = serde_json::from_slice(&body).map_err(Fault::unusable)?;
    let text = match r#type.as_deref() {
        Some("success") => serde_json::from_str(value.get())
            .map(|Wrapped { joke }| html_escape::decode_html_entities(&joke).into_owned()),
        None => serde_json::from_str(value.get()),
        // An error comes as a 200 with another type, and its text is no joke.
        Some(_) => return Err(Fault::unusable("an error in place of a joke")),
    };
    let text = text.map_err(Fault::unusable)?;
    let plausible = !text.trim().is_empty() && text.len() <= LONGEST_JOKE;
    plausible
        .then_some(Joke(text))
        .ok_or_else(|| Fault::unusable("a joke that is empty or too long"))
}
