/// Who is at fault for a 502, 503 or 504, when the service that sends it is not.
///
/// It travels in the `X-Fault` header. Breakers ignore such a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// Something that the service depends on.
    Upstream,
    /// The service shed the request to stay healthy.
    Overload,
    /// The client's own deadline ran out.
    Caller,
}

impl Blame {
    /// The name of the header.
    pub const HEADER: &str = "x-fault";

    /// The value of the header.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Upstream => "upstream",
            Self::Overload => "overload",
            Self::Caller => "caller",
        }
    }

    /// What a response with this status and this value of the header says, if anything.
    pub fn of(status: u16, header: Option<&[u8]>) -> Option<Self> {
        let value = header.filter(|_| (502..=504).contains(&status))?;
        let all = [Self::Upstream, Self::Overload, Self::Caller];
        all.into_iter().find(|blame| value == blame.as_str().as_bytes())
    }
}
