//! The request builder that the command uses.

use actix_http::Method;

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
}

/// Builds requests of one [`RequestShape`].
pub struct Templated {
    shape: RequestShape,
    template: Option<RequestTemplate<usize>>,
    /// Each column's name, ready to be followed by its value in the query or the body.
    labels: Vec<String>,
    /// How many the endpoint has by itself, as before its first slash.
    hollow_segments: usize,
}

impl Templated {
    /// Its holes are checked when the run starts.
    pub fn new(shape: RequestShape) -> Self {
        Self { shape, template: None, labels: Vec::new(), hollow_segments: 0 }
    }

    fn has_body(&self) -> bool {
        crate::http::takes_body(&self.shape.method)
    }
}

/// Counts the segments of a target's path that name nothing: `/users/` is not one user.
fn hollow_segments(target: &str) -> usize {
    let path = target.split_once('?').map_or(target, |(path, _)| path);
    path.split('/').filter(|segment| matches!(*segment, "" | "." | "..")).count()
}

impl RequestBuilder for Templated {
    fn prepare(&mut self, columns: &[Column]) -> Result<(), String> {
        let RequestShape { method, endpoint, extra_params, headers, body } = &self.shape;
        let mut target = format!("/{}", endpoint.trim_start_matches('/'));
        for (name, value) in extra_params {
            let separator = if target.contains('?') { '&' } else { '?' };
            target += &format!("{separator}{}={}", client::escape(name), client::escape(value));
        }
        if body.is_some() && !self.has_body() {
            log::warn!("the body file is not sent, as {method} has no body");
        }
        let body = self.has_body().then(|| body.as_deref().unwrap_or_default());
        let resolve = |name: &str| Column::find(columns, name);
        self.template =
            Some(RequestTemplate::parse(method.clone(), &target, headers, body, resolve)?);
        let label = |column: &Column| match body {
            Some(_) => format!("{}:", serde_json::Value::from(&*column.name)),
            None => format!("{}=", client::escape(&column.name)),
        };
        self.hollow_segments = hollow_segments(&target);
        self.labels = columns.iter().map(label).collect();
        Ok(())
    }

    fn build(&self, row: &Row) -> Result<Request, String> {
        let template = self.template.as_ref().ok_or("the request builder was not prepared")?;
        let mut request = Request::default();
        template.render(&mut request, |column| &row.values[*column]);
        if hollow_segments(&request.target) > self.hollow_segments {
            return Err("an empty value, . or .. turns the endpoint into another path".into());
        }
        let cells = self.labels.iter().zip(&row.values);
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
            for (index, (label, value)) in cells.enumerate() {
                request.body.push(if index > 0 { ',' } else { '{' });
                request.body.push_str(label);
                Place::Json.write(value, &mut request.body);
            }
            request.body.push('}');
        }
        Ok(request)
    }
}
