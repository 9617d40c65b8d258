//! The request builder that the command uses.

use http::Method;

use super::RequestBuilder;
use crate::{Column, Request, Row, Value, http::RequestTemplate, template::Place};

/// A request as the settings describe it. `{column}` is filled in in the endpoint, the headers and
/// the body.
#[derive(Clone, Debug, Default)]
pub struct RequestShape {
    /// POST, PUT and PATCH send the columns as a JSON body; the others, as a query.
    pub method: Method,
    /// The path, perhaps with a query.
    pub endpoint: String,
    /// Added to the query as they are.
    pub extra_params: Vec<(String, String)>,
    /// Sent with every request.
    pub headers: Vec<(String, String)>,
    /// Replaces the JSON body. It is JSON too, unless a `Content-Type` header says otherwise.
    pub body: Option<String>,
    /// The columns that go in the query, or in the generated body.
    pub columns: SentColumns,
}

/// Which columns a request carries besides those that its placeholders name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SentColumns {
    /// All of them, but none in the query of an endpoint that names a `{column}`.
    #[default]
    Usual,
    /// All of them.
    All,
    /// These.
    Only(Vec<String>),
}

/// Builds requests of one [`RequestShape`].
pub struct Templated {
    shape: RequestShape,
    template: Option<RequestTemplate<usize>>,
    /// The place of each column that is added, and its name as it goes before the value.
    labels: Vec<(usize, String)>,
    columns_sent: Vec<String>,
    /// How many the endpoint has by itself, as before its first slash.
    hollow_segments: usize,
}

impl Templated {
    /// Its holes are checked when the run starts.
    pub fn new(shape: RequestShape) -> Self {
        Self {
            shape,
            template: None,
            labels: Vec::new(),
            columns_sent: Vec::new(),
            hollow_segments: 0,
        }
    }

    fn has_body(&self) -> bool {
        crate::http::takes_body(&self.shape.method)
    }

    /// The places of the columns that go in the query or the generated body.
    fn added_columns(&self, columns: &[Column], named_in_url: bool) -> Result<Vec<usize>, String> {
        let has_own_body = self.has_body() && self.shape.body.is_some();
        match &self.shape.columns {
            SentColumns::Usual if has_own_body || named_in_url && !self.has_body() => {
                Ok(Vec::new())
            }
            _ if has_own_body => {
                Err("api.columns does not apply to a body file, which names its own".into())
            }
            SentColumns::Usual | SentColumns::All => Ok((0..columns.len()).collect()),
            SentColumns::Only(names) => {
                let missing = |name| format!("api.columns: there is no column `{name}`");
                names
                    .iter()
                    .map(|it| Column::find(columns, it).ok_or_else(|| missing(it)))
                    .collect()
            }
        }
    }
}

/// Counts the segments of a target's path that name nothing: `/users/` is not one user.
fn hollow_segments(target: &str) -> usize {
    let path = target.split_once('?').map_or(target, |(path, _)| path);
    path.split('/').filter(|segment| matches!(*segment, "" | "." | "..")).count()
}

impl RequestBuilder for Templated {
    fn prepare(&mut self, columns: &[Column]) -> Result<(), String> {
        let RequestShape { method, endpoint, extra_params, headers, body, .. } = &self.shape;
        let mut target = format!("/{}", endpoint.trim_start_matches('/'));
        for (name, value) in extra_params {
            let separator = if target.contains('?') { '&' } else { '?' };
            target += &format!("{separator}{}={}", upstream::escape(name), upstream::escape(value));
        }
        if body.is_some() && !self.has_body() {
            log::warn!("the body file is not sent, as {method} has no body");
        }
        let body = self.has_body().then(|| body.as_deref().unwrap_or_default());
        let resolve = |name: &str| Column::find(columns, name);
        let template = RequestTemplate::parse(method.clone(), &target, headers, body, resolve)?;
        let added = self.added_columns(columns, template.target_has_holes())?;
        let label = |column: &Column| match body {
            Some(_) => format!("{}:", serde_json::Value::from(&*column.name)),
            None => format!("{}=", upstream::escape(&column.name)),
        };
        self.hollow_segments = hollow_segments(&target);
        let is_sent =
            |place: &usize| added.contains(place) || template.holes().any(|it| it == place);
        let sent = (0..columns.len()).filter(is_sent);
        self.columns_sent = sent.map(|place| columns[place].name.clone()).collect();
        self.labels = added.into_iter().map(|place| (place, label(&columns[place]))).collect();
        self.template = Some(template);
        Ok(())
    }

    fn columns_sent(&self) -> Option<&[String]> {
        Some(&self.columns_sent)
    }

    fn build(&self, row: &Row) -> Result<Request, String> {
        let template = self.template.as_ref().ok_or("the request builder was not prepared")?;
        let mut request = Request::default();
        template.render(&mut request, |column| &row.values[*column]);
        if hollow_segments(&request.target) > self.hollow_segments {
            return Err("an empty value, . or .. turns the endpoint into another path".into());
        }
        let cells = self.labels.iter().map(|(place, label)| (label, &row.values[*place]));
        if !self.has_body() {
            let query = request.target.contains('?');
            for (index, (label, value)) in
                cells.filter(|(_, value)| **value != Value::Null).enumerate()
            {
                request.target.push(if query || index > 0 { '&' } else { '?' });
                request.target.push_str(label);
                Place::Url.write(value, &mut request.target);
            }
        } else if self.shape.body.is_none() {
            request.body.push('{');
            for (index, (label, value)) in cells.enumerate() {
                request.body.push_str(if index > 0 { "," } else { "" });
                request.body.push_str(label);
                Place::Json.write(value, &mut request.body);
            }
            request.body.push('}');
        }
        Ok(request)
    }
}
