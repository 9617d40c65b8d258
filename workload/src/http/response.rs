use encoding_rs::{Encoding, UTF_8};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap};
use transport::DecodeError;

use super::{Failure, FailureKind};

/// A whole response.
#[derive(Debug)]
pub struct Response {
    /// Never 1xx.
    pub status: u16,
    /// As received.
    pub headers: HeaderMap,
    /// The body. A [`ResponseMapper`](crate::run::ResponseMapper) gets it decompressed.
    pub body: Vec<u8>,
    /// The length of the body as it was received.
    pub length: u64,
}

impl Response {
    /// The body, with U+FFFD for whatever is not UTF-8.
    pub fn into_text(self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as text in its declared charset, which is UTF-8 unless `Content-Type` names one.
    pub fn text(&self) -> Result<String, String> {
        let undecodable = |why: String| Failure::new(FailureKind::Undecodable, why).to_string();
        // Parsing a media type allocates, and most have no parameter.
        let content_type = self.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let media_type = content_type.filter(|text| text.contains(';'));
        let media_type = media_type.and_then(|text| text.parse::<mime::Mime>().ok());
        let encoding = match media_type.as_ref().and_then(|it| it.get_param(mime::CHARSET)) {
            None => UTF_8,
            Some(label) => Encoding::for_label(label.as_str().as_bytes())
                .ok_or_else(|| undecodable(format!("the charset `{label}` is not known")))?,
        };
        match encoding.decode(&self.body) {
            (text, _, false) => Ok(text.into_owned()),
            (_, used, true) => Err(undecodable(format!("the body is not {} text", used.name()))),
        }
    }

    /// Undoes `Content-Encoding`. It fails if the body is over `limit`, before or after.
    pub(crate) fn decompress(&mut self, limit: usize) -> Result<(), Failure> {
        let too_large =
            || Failure::new(FailureKind::TooLarge, format!("the body is over {limit} bytes"));
        if self.length > limit as u64 {
            return Err(too_large());
        }
        if self.body.is_empty() || !self.headers.contains_key(CONTENT_ENCODING) {
            return Ok(());
        }
        let codings = self.headers.get_all(CONTENT_ENCODING).iter();
        let codings: Vec<_> =
            codings.map(|name| String::from_utf8_lossy(name.as_bytes())).collect();
        self.body =
            transport::decode(&codings.join(","), &self.body, limit).map_err(
                |error| match error {
                    DecodeError::TooLarge(_) => too_large(),
                    other => Failure::new(FailureKind::Undecodable, other),
                },
            )?;
        Ok(())
    }
}
