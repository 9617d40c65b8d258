//! Answers with a fixed response.

use bytes::Bytes;
use chassis::SettingsError;
use http::{HeaderValue, StatusCode};

use crate::config::route::RespondSettings;
use crate::config::{at, ensure};
use crate::message::{Response, response};

pub(super) struct Respond {
    status: StatusCode,
    content_type: HeaderValue,
    body: Bytes,
}

impl Respond {
    pub(super) fn build(settings: &RespondSettings) -> Result<Self, SettingsError> {
        let status = settings.status.unwrap_or(200);
        ensure((200..600).contains(&status), "status", "must be from 200 to 599")?;
        ensure(
            settings.body.is_empty() || !matches!(status, 204 | 205 | 304),
            "body",
            "this status has no body",
        )?;
        let content_type = settings.content_type.as_deref().unwrap_or("text/plain; charset=utf-8");
        Ok(Self {
            status: status.try_into().map_err(at("status"))?,
            content_type: content_type.try_into().map_err(at("content_type"))?,
            body: settings.body.clone().into(),
        })
    }

    pub(super) fn serve(&self) -> Response {
        let mut response = response::ok(self.content_type.clone(), self.body.clone());
        *response.status_mut() = self.status;
        response
    }
}
