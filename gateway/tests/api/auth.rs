use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair};
use ring::{digest, hmac};
use serde_json::{Value, json};
use testkit::{Answer, Reply, Upstream, exchange, wait_until};

use crate::{ALL, Gateway, LISTENERS, echo, file};

const SECRET: &str = "a secret that is long enough to be used";

fn guarded(server: &Upstream, scheme: &str, files: &[(&str, &str)]) -> Gateway {
    let routes = format!(
        "{ALL}, {{path: /admin/*, upstream: up, auth: main}}, {{path: /few, upstream: up, auth: main, rate_limit: {{per_hour: 2, by: subject}}}}"
    );
    Gateway::with_files(
        &format!("{LISTENERS}auth: {{main: {scheme}}}\n{}", file(&[server], "", &routes)),
        files,
    )
}

fn with_keys(server: &Upstream) -> Gateway {
    let hash = |key: &str| hex::encode(digest::digest(&digest::SHA256, key.as_bytes()));
    guarded(
        server,
        &format!(
            "{{api_keys: {{keys: {{ann: 'sha256:{}', bob: 'sha256:{}'}}}}}}",
            hash("key-a"),
            hash("key-b")
        ),
        &[],
    )
}

#[test]
fn an_api_key_names_its_holder_and_goes_no_further() {
    let server = echo();
    let gateway = with_keys(&server);
    gateway.get("/admin").assert_problem(401, "x-api-key");
    gateway.get_with("/admin", "x-api-key", "key-c").assert_problem(401, "not known");
    gateway
        .request("GET", "/admin")
        .header("x-api-key", "key-b")
        .header("x-authenticated-as", "ann")
        .send();
    let [seen] = &server.seen()[..] else { panic!("one call") };
    assert_eq!((seen.header("x-authenticated-as"), seen.header("x-api-key")), (Some("bob"), None));
    let statuses = ["key-a", "key-a", "key-a", "key-b"]
        .map(|key| gateway.get_with("/few", "x-api-key", key).status);
    assert_eq!(statuses, [200, 200, 429, 200]);
}

#[test]
fn no_spelling_of_a_path_gets_past_its_auth() {
    let server = echo();
    let gateway = with_keys(&server);
    for path in [
        "/x/../admin/a",
        "/x/%2e%2E/admin",
        "/./admin",
        "/admin%2Fa",
        "/%61dmin/a",
        "//admin//a",
        "/admin;x/a",
        "/x/..;/admin",
        "/admin%5Ca",
        "/x%2F..%2Fadmin",
        "/few/",
    ] {
        let answer = exchange(
            gateway.address(),
            format!("GET {path} HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n"),
        );
        assert!(
            answer.starts_with("HTTP/1.1 400 ") || answer.starts_with("HTTP/1.1 401 "),
            "{path}: {answer}"
        );
    }
    assert_eq!(server.calls(), 0);
    assert_eq!(gateway.get("/files/a%2Fb..c.txt").text(), "/files/a%2Fb..c.txt");
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

/// Valid claims with `changes` over them.
fn token(header: Value, changes: Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().expect("a clock").as_secs();
    let mut claims =
        json!({"iss": "issuer", "aud": ["other", "shop"], "sub": "ann", "exp": now + 600});
    changes
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(name, value)| claims[name] = value.clone());
    let signed = format!("{}.{}", base64(header.to_string()), base64(claims.to_string()));
    format!("{signed}.{}", base64(sign(signed.as_bytes())))
}

fn with_hmac(algorithm: hmac::Algorithm, secret: &[u8]) -> impl Fn(&[u8]) -> Vec<u8> + use<> {
    let key = hmac::Key::new(algorithm, secret);
    move |message| hmac::sign(&key, message).as_ref().to_vec()
}

fn jwt(algorithms: &str, key: &str) -> String {
    format!("{{jwt: {{algorithms: [{algorithms}], issuer: issuer, audience: shop, {key}}}}}")
}

fn ask(gateway: &Gateway, token: &str) -> Reply {
    gateway.get_with("/admin", "authorization", &format!("bearer {token}"))
}

#[test]
fn a_token_needs_the_right_algorithm_signature_issuer_audience_and_time() {
    let server = echo();
    let gateway = guarded(&server, &jwt("HS256", &format!("secret: {SECRET}")), &[]);
    let (header, sign) = (json!({"alg": "HS256"}), with_hmac(hmac::HMAC_SHA256, SECRET.as_bytes()));
    for (changes, cause) in [
        (json!({"exp": 1000}), "expired"),
        (json!({"exp": null}), "no expiry"),
        (json!({"nbf": 1e12}), "not valid yet"),
        (json!({"iss": "another"}), "issuer"),
        (json!({"iss": ["another", "issuer"]}), "malformed"),
        (json!({"aud": "shop2"}), "audience"),
        (json!({"aud": null}), "audience"),
        (json!({"sub": "ann\r\nx: y"}), "subject"),
    ] {
        ask(&gateway, &token(header.clone(), changes, &sign)).assert_problem(401, cause);
    }
    for (token, cause) in [
        (token(json!({"alg": "none"}), json!({}), |_| Vec::new()), "malformed"),
        (token(json!({"alg": "HS256", "crit": ["b64"]}), json!({}), &sign), "malformed"),
        (
            token(
                json!({"alg": "HS512"}),
                json!({}),
                with_hmac(hmac::HMAC_SHA512, SECRET.as_bytes()),
            ),
            "not allowed",
        ),
        (token(header.clone(), json!({}), with_hmac(hmac::HMAC_SHA256, b"another")), "signature"),
        ("a.b".into(), "malformed"),
    ] {
        ask(&gateway, &token).assert_problem(401, cause);
    }
    assert_eq!(
        (gateway.get("/admin").header("www-authenticate"), server.calls()),
        (Some("Bearer"), 0)
    );
    assert_eq!(ask(&gateway, &token(header, json!({"aud": "shop"}), sign)).status, 200);
    assert_eq!(server.seen()[0].header("x-authenticated-as"), Some("ann"));
}

#[test]
fn a_fixed_public_key_checks_tokens_and_is_never_taken_for_a_secret() {
    let (server, random, issued) = (
        echo(),
        SystemRandom::new(),
        rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
    );
    let pair = EcdsaKeyPair::from_pkcs8(
        &ECDSA_P256_SHA256_FIXED_SIGNING,
        &issued.serialize_der(),
        &random,
    )
    .unwrap();
    let pem = issued.public_key_pem();
    let gateway = guarded(&server, &jwt("ES256", "public_key_file: key.pem"), &[("key.pem", &pem)]);
    let valid = token(json!({"alg": "ES256", "kid": "any"}), json!({}), |message| {
        pair.sign(&random, message).unwrap().as_ref().to_vec()
    });
    assert_eq!(ask(&gateway, &valid).status, 200);
    assert_eq!(
        ask(
            &gateway,
            &token(
                json!({"alg": "HS256"}),
                json!({}),
                with_hmac(hmac::HMAC_SHA256, pem.as_bytes())
            )
        )
        .status,
        401
    );
}

#[test]
fn published_keys_are_followed_as_they_rotate_and_outlast_their_issuer() {
    let pairs = [1, 2].map(|seed| Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap());
    let publish = |number: usize| {
        let key = json!({"kty": "OKP", "crv": "Ed25519", "kid": number.to_string(), "x": base64(pairs[number].public_key())});
        move |_: &testkit::Seen| {
            Answer::json(200, json!({"keys": [{"kty": "unknown"}, {"alg": "RSA-OAEP"}, key]}))
        }
    };
    let signed = |number: usize| {
        token(json!({"alg": "EdDSA", "kid": number.to_string()}), json!({}), |message| {
            pairs[number].sign(message).as_ref().to_vec()
        })
    };
    let (server, mut issuer) = (echo(), Upstream::start(|_| Answer::status(404)));
    let gateway =
        guarded(&server, &jwt("EdDSA", &format!("jwks_url: '{}/keys'", issuer.url())), &[]);
    let write =
        gateway.request("POST", "/admin").header("authorization", &format!("bearer {}", signed(0)));
    write.body("").send().assert_problem(503, "cannot be fetched; to try again");
    (0..50).for_each(|_| assert_eq!(ask(&gateway, &signed(0)).status, 503));
    issuer.set(publish(0));
    wait_until("the keys are fetched", || ask(&gateway, &signed(0)).status == 200);
    (0..50).for_each(|_| assert_eq!(ask(&gateway, &signed(1)).status, 401));
    assert!(issuer.calls() < 10);

    // The new keys lie behind a redirect that follows an informational response.
    let moved =
        "HTTP/1.1 103 X\r\n\r\nHTTP/1.1 302 X\r\nlocation: /new\r\ncontent-length: 0\r\n\r\n";
    let new_keys = publish(1);
    issuer.set(move |seen| if seen.target == "/new" { new_keys(seen) } else { Answer::raw(moved) });
    wait_until("the new key is known", || ask(&gateway, &signed(1)).status == 200);
    issuer.stop();
    assert_eq!([0, 1].map(|number| ask(&gateway, &signed(number)).status), [401, 200]);
}

/// openssl makes the key and signs, so the format is not merely our own reading of it.
#[test]
#[ignore = "needs openssl"]
fn rsa_tokens_are_checked_against_a_pem_key_and_a_published_one() {
    let (server, folder) = (echo(), testkit::tempdir().unwrap());
    let openssl = |arguments: &str| {
        let output = std::process::Command::new("openssl")
            .args(arguments.split(' '))
            .current_dir(folder.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    openssl("genrsa -out key 2048");
    let pem = String::from_utf8(openssl("rsa -in key -pubout")).unwrap();
    let modulus =
        hex::decode(openssl("rsa -in key -noout -modulus")["Modulus=".len()..].trim_ascii())
            .unwrap();
    let issuer = Upstream::start(move |_| {
        Answer::json(200, json!({"keys": [{"kty": "RSA", "n": base64(&modulus), "e": "AQAB"}]}))
    });
    for key in ["public_key_file: key.pem", &format!("jwks_url: '{}'", issuer.url())] {
        let gateway = guarded(&server, &jwt("RS256, PS384", key), &[("key.pem", &pem)]);
        let pss = "-sha384 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest";
        for (algorithm, options, status) in
            [("RS256", "-sha256", 200), ("PS384", pss, 200), ("RS256", "-sha384", 401)]
        {
            let token = token(json!({"alg": algorithm}), json!({}), |message| {
                std::fs::write(folder.path().join("message"), message).unwrap();
                openssl(&format!("dgst {options} -sign key message"))
            });
            assert_eq!(ask(&gateway, &token).status, status, "{algorithm} {options}");
        }
    }
}

#[test]
fn a_route_takes_any_of_its_schemes_and_can_require_scopes_and_claims() {
    let server = echo();
    let hash = hex::encode(digest::digest(&digest::SHA256, b"key"));
    let gateway = Gateway::start(&format!(
        "auth:
  keys: {{api_keys: {{keys: {{robot: {{hash: 'sha256:{hash}', scopes: [read]}}}}}}}}
  users: {{jwt: {{algorithms: [HS256], secret: {SECRET}, issuer: [issuer/, issuer], audience: [web, app], audience_claim: client_id}}}}\n{}",
        file(&[&server], "", "{path: /read, upstream: up, auth: [keys, users], require: {scopes: [read]}, request_headers: {set: {x-tenant: '{claim.tenant}'}}},
            {path: /staff, upstream: up, auth: [keys, users], require: {claims: {groups: staff}}}, {path: /open, upstream: up}")
    ));
    let key = hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes());
    let ask = |path, claims| {
        let token = token(json!({"alg": "HS256"}), claims, |signed| {
            hmac::sign(&key, signed).as_ref().to_vec()
        });
        gateway.get_with(path, "authorization", &format!("Bearer {token}")).status
    };
    assert_eq!(
        ask("/read", json!({"client_id": "app", "scope": "write read", "tenant": "t1"})),
        200
    );
    assert_eq!(ask("/read", json!({"client_id": "app", "scope": "reader"})), 403);
    assert_eq!(ask("/read", json!({"client_id": "other", "scope": "read"})), 401);
    assert_eq!(ask("/staff", json!({"client_id": "web", "groups": ["a", "staff"]})), 200);
    assert_eq!(gateway.get_with("/staff", "x-api-key", "key").status, 403);
    assert_eq!(
        ask(
            "/read",
            json!({"client_id": "app", "scope": "read", "sub": "Åse", "tenant": "Zürich"})
        ),
        200
    );
    let named = &server.seen()[2];
    assert_eq!(
        (named.header("x-authenticated-as"), named.header("x-tenant")),
        (Some("Åse"), Some("Zürich"))
    );
    for path in ["/read", "/open"] {
        let request =
            gateway.request("GET", path).header("x-api-key", "key").header("x-tenant", "forged");
        assert_eq!(request.header("x_authenticated_scopes", "forged").send().status, 200);
    }
    let seen = server.seen();
    assert_eq!(
        (seen[0].header("x-tenant"), seen[0].header("x-authenticated-scopes")),
        (Some("t1"), Some("write read"))
    );
    assert!(
        seen.iter().flat_map(|seen| &seen.headers).all(|(_, value)| value != "forged"),
        "{:?}",
        seen[3].headers
    );
}

#[test]
fn forward_auth_lets_in_redirects_or_fails_closed() {
    let server = echo();
    let mut portal = Upstream::start(|seen| match seen.header("cookie") {
        Some("session=ann") => Answer::status(200).header("remote-user", "ann"),
        _ => Answer::status(302)
            .header("location", &format!("/login?to={}", seen.header("x-forwarded-uri").unwrap())),
    });
    let scheme = format!(
        "{{forward: {{url: '{}/check', copy_headers: [Remote-User, Remote-Groups]}}}}",
        portal.url()
    );
    let gateway = guarded(&server, &scheme, &[]);
    assert_eq!(gateway.get("/admin/a").header("location"), Some("/login?to=/admin/a"));
    let as_ann = |path| {
        gateway
            .request("POST", path)
            .header("cookie", "session=ann")
            .header("remote-groups", "forged")
            .body("x")
            .send()
    };
    assert_eq!((as_ann("/admin/a").status, as_ann("/open").status), (200, 200));
    let seen = server.seen();
    assert_eq!((seen[0].header("remote-user"), &*seen[0].text()), (Some("ann"), "x"));
    assert!(seen.iter().all(|seen| seen.header("remote-groups").is_none()));
    portal.stop();
    assert_eq!((as_ann("/admin/a").status, server.calls()), (503, 2));
}
