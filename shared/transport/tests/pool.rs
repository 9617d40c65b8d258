//! The pool, through real sockets.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::BodyExt;
use testkit::{Answer, Upstream};
use transport::{Connector, RequestBody, SendOptions};
use upstream::{Endpoint, Fault, Trust};

fn run<T>(test: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build_local(Default::default()).expect("a runtime").block_on(test)
}

async fn endpoint(server: &Upstream) -> Endpoint {
    let url = server.url().parse().expect("a URL");
    Endpoint::resolve(&url, Trust::default(), None).await.expect("an address")
}

async fn fetch(endpoint: &Endpoint, repeatable: bool) -> Result<Bytes, Fault> {
    let options = SendOptions { repeatable, ..SendOptions::default() };
    let request = || Some(Request::new(RequestBody::default()));
    let response = Connector::default().send(endpoint, options, request).await?;
    Ok(response.into_body().collect().await?.to_bytes())
}

#[test]
fn a_connection_is_reused_unless_the_server_says_that_it_will_have_closed() {
    run(async {
        for (hint, connections) in [("max=9, timeout=60", 1), ("timeout=0", 3)] {
            let server =
                Upstream::start(move |_| Answer::text(200, "ok").header("keep-alive", hint));
            let endpoint = endpoint(&server).await;
            for _ in 0..3 {
                assert_eq!(fetch(&endpoint, true).await.unwrap(), "ok");
            }
            assert_eq!(server.connections(), connections);
            assert_eq!(server.seen()[0].header("host"), Some(&*server.address().to_string()));
        }
    });
}

#[test]
fn a_request_that_took_the_server_down_is_not_reported_as_unsent() {
    run(async {
        let mut server =
            Upstream::start(
                |seen| if seen.call == 0 { Answer::status(200) } else { Answer::hang() },
            );
        let endpoint = endpoint(&server).await;
        fetch(&endpoint, true).await.unwrap();
        let crash = async {
            while server.calls() < 2 {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            server.stop();
        };
        let (outcome, ()) = tokio::join!(fetch(&endpoint, true), crash);
        assert!(matches!(outcome, Err(Fault::Disconnected(_))), "{outcome:?}");
        assert!(fetch(&endpoint, true).await.unwrap_err().is_unsent());
    });
}

#[test]
fn a_body_that_is_cut_short_ends_in_an_error() {
    let server = Upstream::start(|_| {
        Answer::raw("HTTP/1.1 200 X\r\ncontent-length: 9\r\n\r\nab").then_close()
    });
    let outcome = run(async { fetch(&endpoint(&server).await, false).await });
    assert!(matches!(outcome, Err(Fault::Disconnected(_))), "{outcome:?}");
}
