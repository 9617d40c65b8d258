"""The websockets library, uvicorn and a JupyterLab kernel."""

import hashlib
import json
import signal
import sys
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from rig import Gateway, Rig, free_port, proxying, wait_for, wait_for_port
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import ClientConnection, connect


def open_socket(gateway: Gateway, path: str = "/", **options: object) -> ClientConnection:
    return connect(f"ws://127.0.0.1:{gateway.port}{path}", max_size=None, **options)


def echoes(socket: ClientConnection, message: str | bytes = "hello") -> bool:
    socket.send(message)
    return socket.recv(60) == message


def test_a_tunnel_is_guarded_and_outlives_reloads_and_the_timeout(rig: Rig) -> None:
    key = hashlib.sha256(b"secret").hexdigest()
    yaml = f"auth: {{keys: {{api_keys: {{keys: {{ann: 'sha256:{key}'}}}}}}}}\n"
    port = rig.uvicorn()
    gateway = rig.gateway(yaml + proxying(port, upstream="timeout: 1s", route="auth: keys"))
    with pytest.raises(InvalidStatus, match="401"):
        open_socket(gateway)
    headers = {"x-api-key": "secret"}
    with open_socket(gateway, additional_headers=headers, subprotocols=["chat"]) as socket:
        assert socket.subprotocol == "chat"
        assert echoes(socket, bytes(range(256)) * 20_000)
        gateway.write("routes: [{path: /*, respond: {body: other}}]")
        gateway.admin("/reload", {})
        assert rig.curl(gateway.url) == "other"
        with pytest.raises(TimeoutError):
            socket.recv(1.5)
        assert echoes(socket)
    wait_for("its record", lambda: gateway.metric("http_requests_total", 'status="101"') == 1)


def test_open_tunnels_take_no_places_from_requests(rig: Rig) -> None:
    gateway = rig.gateway(proxying(rig.uvicorn(), upstream="max_in_flight: 2"))
    with ExitStack() as stack:
        sockets = [stack.enter_context(open_socket(gateway)) for _ in range(20)]
        assert json.loads(rig.curl("--fail", f"{gateway.url}/plain"))["path"] == "/plain"
        assert all(map(echoes, sockets))


def test_a_silent_tunnel_and_a_shutdown_each_end_with_a_close_frame(rig: Rig) -> None:
    port = rig.uvicorn()
    brief = rig.gateway(proxying(port, route="tunnel_idle_timeout: 300ms"))
    stopping = rig.gateway("drain_timeout: 2s\n" + proxying(port))
    with open_socket(brief) as silent, open_socket(stopping) as busy:
        assert echoes(busy)
        stopping.process.send_signal(signal.SIGTERM)
        for socket in (silent, busy):
            with pytest.raises(ConnectionClosed) as closed:
                socket.recv(60)
            assert closed.value.rcvd.code == 1001
    assert stopping.process.wait(60) == 0


def test_draining_a_replica_waits_for_its_tunnels(rig: Rig) -> None:
    gateway = rig.gateway(proxying(rig.uvicorn()))
    with ThreadPoolExecutor() as pool, open_socket(gateway) as socket:
        with pytest.raises(urllib.error.HTTPError, match="504"):
            gateway.admin("/drain", {"name": "up", "timeout": "50ms"})
        drained = pool.submit(gateway.admin, "/drain", {"name": "up"})
        assert echoes(socket) and not drained.done()
        socket.close()
        assert json.loads(drained.result(60))[0]["active"] == 0


def test_a_jupyter_kernel_runs_code(rig: Rig) -> None:
    port = free_port()
    options = [f"--port={port}", "--ip=127.0.0.1", "--IdentityProvider.token=t", "--allow-root"]
    rig.spawn(sys.executable, "-m", "jupyterlab", "--no-browser", *options)
    wait_for_port(port)
    gateway = rig.gateway(proxying(port, upstream="preserve_host: true", route="compress: true"))
    assert "JupyterLab" in rig.curl("--compressed", f"{gateway.url}/lab?token=t")
    kernel = json.loads(rig.curl("-d", "{}", f"{gateway.url}/api/kernels?token=t"))["id"]
    path = f"/api/kernels/{kernel}/channels?token=t"
    with open_socket(gateway, path, origin=gateway.url, open_timeout=60) as socket:
        header = {"msg_id": "1", "msg_type": "execute_request", "session": "s", "version": "5.3"}
        request = {"header": header, "content": {"code": "6 * 7", "silent": False}}
        socket.send(json.dumps(request | {"parent_header": {}, "metadata": {}, "channel": "shell"}))
        messages = iter(lambda: json.loads(socket.recv(60)), None)
        result = next(it for it in messages if it["msg_type"] == "execute_result")
    assert result["content"]["data"]["text/plain"] == "42"
    rig.curl("--fail", "-X", "DELETE", f"{gateway.url}/api/kernels/{kernel}?token=t")
