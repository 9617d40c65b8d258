"""Changing the binary and the listeners under load, and systemd's socket activation."""

import http.client
import os
import signal
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rig import Gateway, Rig, free_port, proxying, wait_for


@contextmanager
def load(port: int) -> Iterator[Counter[str]]:
    """Sends POSTs, which a client may not repeat, on new connections and on reused ones."""
    outcomes: Counter[str] = Counter()
    done = threading.Event()

    def send(reuses: bool) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        while not done.is_set():
            try:
                connection.request("POST", "/", b"body")
                response = connection.getresponse()
                response.read()
                outcomes[str(response.status)] += 1
            except (OSError, http.client.HTTPException) as error:
                outcomes[repr(error)] += 1
                connection.close()
            if not reuses:
                connection.close()

    threads = [threading.Thread(target=send, args=(number % 2,)) for number in range(6)]
    for thread in threads:
        thread.start()
    try:
        yield outcomes
    finally:
        done.set()
        for thread in threads:
            thread.join()


def wait_for_more(outcomes: Counter[str]) -> None:
    goal = outcomes.total() + 200
    wait_for("more responses", lambda: outcomes.total() > goal)


def test_the_binary_and_the_listeners_change_with_no_failed_request(rig: Rig) -> None:
    yaml, added = proxying(rig.uvicorn()), free_port()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(rig.folder / "notify"))
        systemd.settimeout(60)
        gateway = Gateway(rig, yaml, None).start(NOTIFY_SOCKET=str(rig.folder / "notify"))
        assert f"MAINPID={gateway.process.pid}\nREADY=1" in systemd.recv(200).decode()
        with load(gateway.port) as outcomes:
            gateway.listen = f"['127.0.0.1:PORT', '127.0.0.1:{added}']"
            gateway.write(yaml)
            gateway.admin("/reload", {})
            wait_for_more(outcomes)

            gateway.write("routes: [{path: /*, upstream: typo}]")
            gateway.process.send_signal(signal.SIGUSR2)
            wait_for("the new process to fail", lambda: "typo" in gateway.log.read_text())
            wait_for_more(outcomes)

            gateway.write(yaml)
            pid = gateway.process.pid
            for _ in range(3):
                os.kill(pid, signal.SIGUSR2)
                pid = int(systemd.recv(200).decode().split()[0].removeprefix("MAINPID="))
                wait_for_more(outcomes)
            assert gateway.process.wait(60) == 0
    assert list(outcomes) == ["200"]
    assert '"path": "/a"' in rig.curl(f"http://127.0.0.1:{added}/a")


def test_systemd_starts_the_gateway_for_the_first_connection(rig: Rig) -> None:
    gateway = Gateway(rig, "routes: [{path: /*, respond: {body: hello}}]", None)
    rig.spawn("systemd-socket-activate", f"--listen=127.0.0.1:{gateway.port}", *gateway.command)
    assert rig.curl("--retry", "9", "--retry-connrefused", gateway.url) == "hello"
