"""curl, nghttp2's tools, Chromium, git and uvicorn."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import jsonschema
import pytest
import yaml
from playwright.sync_api import sync_playwright
from rig import BINARY, HERE, Rig, free_port, proxying, wait_for, wait_for_port

TLS = "tls: {cert_file: localhost.pem, key_file: localhost.key}\n"


def make_certificates(rig: Rig) -> None:
    rig.certificate("ca")
    rig.certificate("localhost", "ca")


@pytest.mark.parametrize("version", ["--http1.1", "--http2", "--http2-prior-knowledge"])
def test_curl_uploads_with_each_version(rig: Rig, version: str) -> None:
    body = os.urandom(5 << 20)
    (rig.folder / "body").write_bytes(body)
    gateway = rig.gateway(proxying(rig.uvicorn()))
    cookies = (
        ["-H", "cookie: a=1", "-H", "cookie: b=2"] if "prior" in version else ["-b", "a=1; b=2"]
    )
    seen = json.loads(rig.curl(version, *cookies, "--data-binary", "@body", gateway.url))
    assert seen["sha256"] == hashlib.sha256(body).hexdigest()
    assert seen["headers"]["cookie"] == "a=1; b=2"


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_curl_decodes_each_compression_and_gets_events_at_once(rig: Rig, coding: str) -> None:
    gateway = rig.gateway(proxying(rig.uvicorn(), route="compress: true"))
    options = ["--compressed", "-H", f"accept-encoding: {coding}"]
    head, body = rig.curl(*options, "--include", gateway.url).split("\n\n")
    assert f"content-encoding: {coding}" in head and json.loads(body)["path"] == "/"
    events = rig.folder / "events"
    rig.spawn("curl", "-sN", *options, f"{gateway.url}/events", log=events)
    wait_for("the first event", lambda: events.read_text() == "data: first\n\n")


@pytest.mark.parametrize("protocol", ["http2", "auto"])
def test_http2_upstream_with_trailers_for_both_versions_of_client(rig: Rig, protocol: str) -> None:
    make_certificates(rig)
    port = free_port()
    (rig.folder / "page").write_text("x" * 300_000)
    trailer = ["--trailer", "checksum: 7", "--address=127.0.0.1"]
    rig.spawn("nghttpd", *trailer, str(port), "localhost.key", "localhost.pem")
    wait_for_port(port)
    upstream = f"{{servers: ['https://localhost:{port}'], ca_file: ca.pem, protocol: {protocol}}}"
    gateway = rig.gateway(f"upstreams: {{up: {upstream}}}\nroutes: [{{path: /*, upstream: up}}]")
    assert "checksum: 7" in rig.run("nghttp", "-nv", f"{gateway.url}/page")
    raw = rig.curl("--raw", "-H", "te: trailers", f"{gateway.url}/page")
    assert raw.count("x") == 300_000 and raw.endswith("0\nchecksum: 7\n\n")


def test_h2load_gets_every_response_over_tls(rig: Rig) -> None:
    make_certificates(rig)
    gateway = rig.gateway(TLS + proxying(rig.uvicorn()))
    report = rig.run("h2load", "-n3000", "-c4", "-m100", f"https://127.0.0.1:{gateway.port}/")
    assert "Application protocol: h2" in report and "3000 2xx" in report, report


def test_chromium_uses_http2_events_and_a_websocket(rig: Rig) -> None:
    make_certificates(rig)
    gateway = rig.gateway(TLS + proxying(rig.uvicorn(), route="compress: true"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(ignore_https_errors=True)
        page.goto(f"https://localhost:{gateway.port}/")
        seen = page.evaluate("""async () => {
            const message = (source) => new Promise((resolve, reject) =>
                Object.assign(source, {onmessage: (event) => resolve(event.data), onerror: reject}));
            const socket = new WebSocket(`wss://${location.host}/`);
            socket.onopen = () => socket.send("echo");
            const [{nextHopProtocol}] = performance.getEntriesByType("navigation");
            return [nextHopProtocol, await message(socket), await message(new EventSource("/events"))];
        }""")
    assert seen == ["h2", "echo", "first"]


def test_an_upstream_on_a_unix_socket(rig: Rig) -> None:
    rig.spawn(sys.executable, "-m", "uvicorn", "echo_app:app", "--uds=app.sock")
    wait_for("the socket", (rig.folder / "app.sock").exists)
    upstream = "{servers: ['unix:app.sock'], health_check: {path: /}}"
    gateway = rig.gateway(f"upstreams: {{up: {upstream}}}\nroutes: [{{path: /*, upstream: up}}]")
    wait_for("a response", lambda: '"path": "/a"' in rig.curl(f"{gateway.url}/a"))


def test_git_pushes_and_clones_a_large_pack(rig: Rig) -> None:
    rig.run("git", "init", "--quiet", "--bare", "--initial-branch=main", "shop.git")
    rig.run("git", "-C", "shop.git", "config", "http.receivepack", "true")
    url = rig.gateway(proxying(rig.uvicorn("git_app:app"))).url + "/shop.git"
    rig.run("git", "clone", "--quiet", url, "first")
    content = os.urandom(8 << 20)
    (rig.folder / "first/file").write_bytes(content)
    git = ["git", "-C", "first", "-c", "user.name=test", "-c", "user.email=test@example.test"]
    rig.run(*git, "add", "file")
    rig.run(*git, "commit", "--quiet", "--message=file")
    rig.run(*git, "push", "--quiet", "origin", "HEAD:main")
    rig.run("git", "clone", "--quiet", url, "second")
    assert (rig.folder / "second/file").read_bytes() == content


def test_the_schema_accepts_the_stacks_file_and_refuses_a_typo(rig: Rig) -> None:

    schema = json.loads(subprocess.check_output([BINARY, "--schema"]))
    file = yaml.safe_load((HERE.parents[1] / "gateway.yaml").read_text())
    jsonschema.validate(file | {"access_log": True}, schema)
    with pytest.raises(jsonschema.ValidationError, match="upstraem"):
        jsonschema.validate({"routes": [{"path": "/", "upstraem": "a"}]}, schema)
