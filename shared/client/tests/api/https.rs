use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use actix_rt::System;
use client::{Reply, Trust, Upstream, crypto_provider};
use resilience::Policy;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[test]
fn https_needs_a_trusted_certificate_and_never_agrees_to_http2() {
    let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let certificate = issued.cert.der().clone();
    let key = issued.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions();
    let mut config = config
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.clone()], key)
        .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let (config, listener) = (Arc::new(config), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://localhost:{}", listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let mut tls =
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket.unwrap());
            if tls.read(&mut [0; 4096]).is_ok() {
                let agreed = String::from_utf8(tls.conn.alpn_protocol().unwrap().to_vec()).unwrap();
                write!(tls, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{agreed}", agreed.len())
                    .unwrap();
            }
        }
    });

    let upstream = || Upstream::new(url.parse().unwrap(), Policy::builder("shop").build().unwrap());
    System::new().block_on(async {
        let refused = upstream().get("/").send(Reply::success).await.unwrap_err();
        assert!(refused.to_string().contains("could not be reached"), "{refused}");
        let trusting = upstream().trusting(Trust::only([certificate]).unwrap());
        assert_eq!(trusting.get("/").send(Reply::success).await.unwrap().body, "http/1.1");
    });
}
