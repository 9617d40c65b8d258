use std::io::ErrorKind;

use actix_http::Method;
use actix_rt::System;
use client::Trust;
use client::wire::{Connection, Endpoint, WireError};
use testkit::{Answer, ClosedPort, Upstream};

async fn open(url: &str) -> Result<(Endpoint, Connection), WireError> {
    let endpoint = Endpoint::resolve(&url.parse().expect("a URL"), Trust::default()).await?;
    Ok((endpoint.clone(), Connection::open(&endpoint).await?))
}

async fn ask(
    (endpoint, connection): &mut (Endpoint, Connection),
    method: Method,
    target: &str,
) -> Result<(u16, Vec<u8>), WireError> {
    let body = (method == Method::POST).then_some(&b"sent"[..]);
    connection.begin(&method, &[target])?.host(endpoint.host()).end(body);
    let (status, mut body) = (connection.head().await?.status.as_u16(), Vec::new());
    while let Some(piece) = connection.chunk().await? {
        body.extend_from_slice(&piece);
    }
    Ok((status, body))
}

#[test]
fn one_connection_carries_every_kind_of_answer_in_turn() {
    let server = Upstream::start(|seen| match &*seen.target {
        "/hints" => Answer::raw(
            "HTTP/1.1 103 X\r\n\r\nHTTP/1.1 200 X\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
        ),
        "/large" => Answer::text(200, vec![7; 1 << 20]),
        _ => Answer::text(201, [b"got ", &*seen.body].concat()),
    });
    System::new().block_on(async {
        let mut open = open(&server.url()).await.unwrap();
        assert_eq!(ask(&mut open, Method::HEAD, "/").await, Ok((201, vec![])));
        assert_eq!(ask(&mut open, Method::GET, "/hints").await, Ok((200, b"ok".into())));
        assert_eq!(ask(&mut open, Method::GET, "/large").await, Ok((200, vec![7; 1 << 20])));
        assert_eq!(ask(&mut open, Method::POST, "/").await, Ok((201, b"got sent".into())));
        assert!(open.1.is_reusable());
        assert_eq!(ask(&mut open, Method::GET, "/a b").await, Err(WireError::BadTarget));
    });
    assert_eq!((server.connections(), server.calls()), (1, 4));
}

#[test]
fn each_way_to_fail_has_its_own_error_and_nothing_is_resent() {
    let server = Upstream::start(|seen| match &*seen.target {
        "/reset" => Answer::reset(),
        "/close" => Answer::close(),
        "/noise" => Answer::raw("hello\r\n\r\n"),
        _ => Answer::raw("HTTP/1.1 200 X\r\ncontent-length: 9\r\n\r\nshort").then_close(),
    });
    let closed = ClosedPort::hold();
    System::new().block_on(async {
        use WireError::{BadReply, Closed, Connect, CutShort, Reset};
        for (target, error) in
            [("/reset", Reset), ("/close", Closed), ("/noise", BadReply), ("/short", CutShort)]
        {
            let mut open = open(&server.url()).await.unwrap();
            assert_eq!(ask(&mut open, Method::GET, target).await, Err(error));
            assert!(!open.1.is_reusable());
        }
        assert_eq!(open(&closed.url()).await.err(), Some(Connect(ErrorKind::ConnectionRefused)));
    });
    assert_eq!(server.calls(), 4);
}
