use std::net::{IpAddr, SocketAddr};

use actix_web::HttpRequest;
use actix_web::http::header::X_FORWARDED_FOR;
use ipnet::IpNet;
use serde::Deserialize;

/// The proxies whose `X-Forwarded-*` fields are believed: addresses or CIDR ranges.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct TrustedProxies(Vec<IpNet>);

impl TryFrom<Vec<String>> for TrustedProxies {
    type Error = String;

    fn try_from(entries: Vec<String>) -> Result<Self, String> {
        let range = |entry: &String| {
            let entry = entry.trim();
            let range = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from));
            range.map_err(|_| format!("`{entry}` is neither an IP address nor a CIDR range"))
        };
        entries.iter().map(range).collect::<Result<_, _>>().map(Self)
    }
}

impl TrustedProxies {
    /// Whether `address` is one of them.
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&address.to_canonical()))
    }

    /// Who sent `request`: the peer or, behind trusted proxies, the rightmost address in
    /// `X-Forwarded-For` that is not one of them. Anything further left is the client's own word.
    pub fn client_of(&self, request: &HttpRequest) -> IpAddr {
        let peer = request.peer_addr().map_or(IpAddr::from([0, 0, 0, 0]), |peer| peer.ip());
        self.client_behind(
            peer,
            request.headers().get_all(X_FORWARDED_FOR).map(|line| line.as_bytes()),
        )
    }

    /// Like [`client_of`](Self::client_of), from a request's peer and its `X-Forwarded-For` lines.
    pub fn client_behind<'a>(
        &self,
        peer: IpAddr,
        lines: impl DoubleEndedIterator<Item = &'a [u8]>,
    ) -> IpAddr {
        self.walk_back(peer, lines.rev().flat_map(|line| line.rsplit(|byte| *byte == b',')))
    }

    fn walk_back<'a>(&self, peer: IpAddr, mut hops: impl Iterator<Item = &'a [u8]>) -> IpAddr {
        let mut client = peer;
        while self.contains(client) {
            let Some(earlier) = hops.next().and_then(parse_hop) else { break };
            client = earlier;
        }
        client.to_canonical()
    }
}

fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().or_else(|_| hop.parse::<SocketAddr>().map(|address| address.ip())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(peer: &str, forwarded: &str) -> String {
        let trusted = TrustedProxies::try_from(vec!["192.0.2.0/24".into(), "::1".into()]).unwrap();
        trusted
            .walk_back(peer.parse().unwrap(), forwarded.rsplit(',').map(str::as_bytes))
            .to_string()
    }

    #[test]
    fn an_untrusted_peer_is_the_client_whatever_it_claims() {
        assert_eq!(client("198.51.100.1", "203.0.113.9"), "198.51.100.1");
    }

    #[test]
    fn behind_trusted_proxies_the_rightmost_untrusted_address_is_the_client() {
        assert_eq!(client("::1", "203.0.113.1, 203.0.113.9:4711, 192.0.2.7"), "203.0.113.9");
        assert_eq!(client("::ffff:192.0.2.1", "203.0.113.9"), "203.0.113.9");
    }

    #[test]
    fn an_unreadable_hop_ends_the_walk() {
        assert_eq!(client("192.0.2.1", "203.0.113.9, unknown"), "192.0.2.1");
    }
}
