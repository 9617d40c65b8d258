"""Certificates by name, from clients, and from pebble, which is Let's Encrypt's test authority."""

import json
import socket
import ssl
import subprocess

import pytest
from rig import Gateway, Rig, free_port, proxying, wait_for, wait_for_port


def test_two_sites_each_get_their_certificate_and_http_is_redirected(rig: Rig) -> None:
    rig.certificate("ca")
    for name in ("a.test", "b.test"):
        rig.certificate(name, "ca")
    files = [{"cert_file": f"{name}.test.pem", "key_file": f"{name}.test.key"} for name in "ab"]
    plain = free_port()
    listen = f"""
  - {{address: "127.0.0.1:PORT", tls: {{certificates: {files}}}}}
  - {{address: "127.0.0.1:{plain}", redirect_to_https: true}}"""
    routes = [{"path": "/*", "host": f"{name}.test", "respond": {"body": name}} for name in "ab"]
    gateway = rig.gateway(f"routes: {routes}", listen)
    curl = ["--cacert", "ca.pem", "--connect-to", "::127.0.0.1:", "-L", "-w", " %{url_effective}"]
    for name in "ab":
        page = rig.curl(*curl, f"http://{name}.test:{plain}/x?y")
        assert page == f"{name} https://{name}.test:{gateway.port}/x?y"


def test_client_certificates_are_required_and_presented(rig: Rig) -> None:
    rig.certificate("ca")
    for name in ("localhost", "edge"):
        rig.certificate(name, "ca")
    tls = "tls: {cert_file: localhost.pem, key_file: localhost.key, client_ca_file: ca.pem}\n"
    route = "request_headers: {set: {x-client: '{client.certificate.subject}'}}"
    inner = rig.gateway(tls + proxying(rig.uvicorn(), route=route))
    url = f"https://localhost:{inner.port}"
    anonymous = subprocess.run(["curl", "-s", "--cacert", rig.folder / "ca.pem", url], check=False)
    assert anonymous.returncode != 0
    upstream = f"{{servers: ['{url}'], ca_file: ca.pem, cert_file: edge.pem, key_file: edge.key}}"
    outer = rig.gateway(f"upstreams: {{up: {upstream}}}\nroutes: [{{path: /*, upstream: up}}]")
    seen = json.loads(rig.curl("-H", "x-client: forged", outer.url))
    assert seen["headers"]["x-client"] == "CN=edge"


def start_pebble(rig: Rig, http_port: int, tls_port: int, seconds: int) -> tuple[str, str]:
    """Gives the URL of its directory, and the root that signs what it issues."""
    rig.certificate("ca")
    rig.certificate("localhost", "ca")
    dns, port, management = (f"127.0.0.1:{free_port()}" for _ in range(3))
    unused = ["-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6="]
    rig.spawn(
        "pebble-challtestsrv", f"-dns01={dns}", f"-management=127.0.0.1:{free_port()}", *unused
    )
    settings = {
        "listenAddress": port,
        "managementListenAddress": management,
        "certificate": "localhost.pem",
        "privateKey": "localhost.key",
        "httpPort": http_port,
        "tlsPort": tls_port,
        "certificateValidityPeriod": seconds,
    }
    (rig.folder / "pebble.json").write_text(json.dumps({"pebble": settings}))
    rig.spawn("pebble", "-config=pebble.json", f"-dnsserver={dns}", PEBBLE_VA_NOSLEEP="1")
    for address in (dns, port, management):
        wait_for_port(int(address.split(":")[1]))
    url = {address: f"https://localhost:{address.split(':')[1]}" for address in (port, management)}
    return f"{url[port]}/dir", rig.curl("--cacert", "ca.pem", f"{url[management]}/roots/0")


def serial_number(port: int, root: str) -> str:
    context = ssl.create_default_context(cadata=root)
    plain = socket.create_connection(("127.0.0.1", port))
    with context.wrap_socket(plain, server_hostname="www.shop.test") as secure:
        return secure.getpeercert()["serialNumber"]


@pytest.mark.parametrize("has_plain_listener", [True, False])
def test_a_certificate_is_ordered_stored_and_renewed(rig: Rig, has_plain_listener: bool) -> None:
    plain, secure = free_port(), free_port()
    # Each run leaves pebble only one way to reach the gateway.
    ports = (plain, free_port()) if has_plain_listener else (free_port(), secure)
    directory, root = start_pebble(rig, *ports, seconds=12 if has_plain_listener else 3600)
    acme = f"{{directory: '{directory}', domains: [shop.test, www.shop.test], ca_file: ca.pem}}"
    listen = f"\n  - {{address: '127.0.0.1:{secure}', tls: {{acme: {acme}}}}}"
    if has_plain_listener:
        listen += f"\n  - {{address: '127.0.0.1:{plain}', redirect_to_https: true}}"
    gateway = Gateway(rig, "routes: [{path: /*, respond: {body: hello}}]", listen).start()
    first = wait_for("a certificate", lambda: serial_number(secure, root))
    if has_plain_listener:
        wait_for("its renewal", lambda: serial_number(secure, root) != first)
    else:
        stored = wait_for("its file", lambda: list((rig.folder / "acme").glob("*.pem")))
        assert stored[0].stat().st_mode & 0o077 == 0
        gateway.process.kill()
        gateway.process.wait()
        gateway.start()
        assert serial_number(secure, root) == first
