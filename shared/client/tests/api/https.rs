use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use actix_rt::System;
use client::{Proxy, Reply, Trust, Upstream, crypto_provider};
use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair};
use resilience::Policy;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use testkit::Answer;

/// Serves `certificate`, and answers each request with the protocol that was agreed.
fn serve(certificate: &rcgen::Certificate, key: &KeyPair) -> SocketAddr {
    let mut config = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .expect("the default versions")
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            key.serialize_der().try_into().expect("a key"),
        )
        .expect("a certificate");
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let (config, listener) = (Arc::new(config), TcpListener::bind("127.0.0.1:0").expect("a port"));
    let address = listener.local_addr().expect("an address");
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let connection = ServerConnection::new(config.clone()).expect("a connection");
            let mut tls = StreamOwned::new(connection, socket);
            if tls.read(&mut [0; 4096]).is_ok() {
                let agreed = tls.conn.alpn_protocol().unwrap_or_default().to_vec();
                let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", agreed.len());
                let _ = tls.write_all(&[head.as_bytes(), &agreed].concat());
            }
        }
    });
    address
}

/// What `openssl req -x509` makes: a certificate that is marked as an authority.
fn authority(names: &[&str]) -> (CertificateParams, KeyPair) {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(names).expect("valid names");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (params, KeyPair::generate().expect("a key"))
}

fn upstream(url: &str) -> Upstream {
    Upstream::new(url.parse().expect("a URL"), Policy::builder("shop").build().expect("a policy"))
}

/// The body, or the error with its causes.
fn get(upstream: &Upstream) -> String {
    match System::new().block_on(upstream.get("/a").send(Reply::success)) {
        Ok(reply) => String::from_utf8_lossy(&reply.body).into_owned(),
        Err(error) => error.with_causes(),
    }
}

fn get_trusting(server: SocketAddr, trust: Trust) -> String {
    get(&upstream(&format!("https://localhost:{}", server.port())).trusting(trust))
}

fn only(certificate: &rcgen::Certificate) -> Trust {
    Trust::from_pem(&certificate.pem()).expect("a certificate")
}

#[test]
fn a_private_authority_must_be_trusted_and_http2_is_never_agreed() {
    let (params, key) = authority(&[]);
    let root = params.self_signed(&key).unwrap();
    let server_key = KeyPair::generate().unwrap();
    let own = CertificateParams::new(["localhost".to_owned()]).unwrap();
    let own = own.signed_by(&server_key, &Issuer::new(params, key)).unwrap();
    let server = serve(&own, &server_key);

    let refused = get_trusting(server, Trust::default());
    assert!(refused.contains("its certificate is not trusted"), "{refused}");
    assert!(refused.contains("UnknownIssuer"), "{refused}");
    assert_eq!(get_trusting(server, only(&root)), "http/1.1");
    assert_eq!(get_trusting(server, Trust::insecure()), "http/1.1");
}

#[test]
fn a_listed_self_signed_certificate_is_trusted_within_its_dates_and_names() {
    for (names, last_year, outcome) in [
        (&[][..], 4000, "http/1.1"),
        (&["localhost"], 4000, "http/1.1"),
        (&["other.test"], 4000, "not valid for name"),
        (&["localhost"], 2001, "expired"),
    ] {
        let (mut params, key) = authority(names);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let certificate = params.self_signed(&key).unwrap();
        let server = serve(&certificate, &key);
        let got = get_trusting(server, only(&certificate));
        assert!(got.contains(outcome), "{names:?} {last_year}: {got}");

        let lookalike = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
        assert!(get_trusting(server, only(&lookalike)).contains("not trusted"));
    }
}

fn through(proxy: &testkit::Upstream, url: &str) -> Upstream {
    let address = format!("http://ann:s%40cret@{}", proxy.address());
    let variable = |name: &str| (name == "ALL_PROXY").then(|| address.clone());
    upstream(url).through(Proxy::choose(&url.parse().expect("a URL"), variable).expect("a proxy"))
}

#[test]
fn https_goes_through_a_proxys_tunnel_and_the_proxy_looks_the_name_up() {
    let (params, key) = authority(&["api.test"]);
    let certificate = params.self_signed(&key).unwrap();
    let server = serve(&certificate, &key);
    let proxy = testkit::Upstream::start(move |_| {
        Answer::script(move |client| {
            let mut server = TcpStream::connect(server)?;
            let (mut from_client, mut to_server) = (client.try_clone()?, server.try_clone()?);
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
            std::thread::spawn(move || std::io::copy(&mut from_client, &mut to_server));
            std::io::copy(&mut server, client).map(drop)
        })
        .then_close()
    });
    let api = || through(&proxy, "https://api.test").trusting(only(&certificate));
    assert_eq!(get(&api()), "http/1.1");
    let seen = &proxy.seen()[0];
    assert_eq!((&*seen.method, &*seen.target), ("CONNECT", "api.test:443"));
    assert_eq!(seen.header("proxy-authorization"), Some("Basic YW5uOnNAY3JldA=="));

    proxy.set(|_| Answer::status(407));
    assert!(get(&api()).contains("the proxy refused the tunnel with status 407"));
}

#[test]
fn plain_http_is_sent_to_the_proxy_with_its_whole_url() {
    let proxy = testkit::Upstream::start(|_| Answer::text(200, "relayed"));
    assert_eq!(get(&through(&proxy, "http://api.test:81/v1")), "relayed");
    let seen = &proxy.seen()[0];
    assert_eq!(
        (&*seen.target, seen.header("host")),
        ("http://api.test:81/v1/a", Some("api.test:81"))
    );
    assert_eq!(seen.header("proxy-authorization"), Some("Basic YW5uOnNAY3JldA=="));
}
