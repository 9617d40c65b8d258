"""Processes, ports and certificates for one test."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

HERE = Path(__file__).parent
BINARY = os.environ.get("GATEWAY", str(HERE.parents[2] / "target/debug/gateway"))
# These are below the range from which the kernel gives ports to clients.
PORTS = itertools.cycle(range(15000 + os.getpid() % 10 * 400, 19000))

T = TypeVar("T")


def free_port() -> int:
    for port in PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("the ports never run out")


def wait_for(what: str, probe: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := probe():
                return found
        time.sleep(0.02)
    raise AssertionError(f"gave up waiting for {what}")


def wait_for_port(port: int) -> None:
    wait_for(f"port {port}", lambda: socket.create_connection(("127.0.0.1", port))).close()


class Gateway:
    def __init__(self, rig: "Rig", yaml: str, listen: str | None) -> None:
        self.port, self.admin_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.file = rig.folder / f"gateway-{self.port}.yaml"
        self.listen = listen or "127.0.0.1:PORT"
        self.write(yaml)
        self.command = [BINARY, "--config", str(self.file)]
        self.log = rig.folder / f"gateway-{self.port}.log"
        self.rig = rig

    def start(self, *wrapper: str, **environment: str) -> "Gateway":
        command = [*wrapper, *self.command]
        self.process = self.rig.spawn(*command, log=self.log, **environment)
        wait_for("the gateway", lambda: self.admin("/health/ready"))
        return self

    def write(self, yaml: str) -> None:
        listen = self.listen.replace("PORT", str(self.port))
        self.file.write_text(f"listen: {listen}\nadmin: 127.0.0.1:{self.admin_port}\n{yaml}")

    def admin(self, path: str, body: object = None) -> str:
        data = None if body is None else json.dumps(body).encode()
        url = f"http://127.0.0.1:{self.admin_port}{path}"
        request = urllib.request.Request(url, data, {"content-type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as response:
            return str(response.read().decode())

    def replicas(self) -> Any:  # noqa: ANN401
        return json.loads(self.admin("/state"))["upstreams"][0]["replicas"]

    def metric(self, name: str, label: str = "") -> float:
        lines = self.admin("/metrics").splitlines()
        ours = [line for line in lines if line.startswith(f"gateway_{name}") and label in line]
        return sum(float(line.rsplit(" ", 1)[1]) for line in ours)


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: list[tuple[subprocess.Popen[bytes], Path]] = []

    def spawn(
        self, *command: str, log: Path | None = None, **environment: str
    ) -> subprocess.Popen[bytes]:
        log = log or self.folder / f"process-{len(self.processes)}.log"
        with log.open("ab") as output:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.environment(environment),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.processes.append((process, log))
        return process

    def run(self, *command: str, **environment: str) -> str:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment(environment),
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return done.stdout

    def environment(self, extra: dict[str, str]) -> dict[str, str]:
        basics = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "PYTHONPATH": str(HERE)}
        return basics | {"PYTHONDONTWRITEBYTECODE": "1"} | extra

    def curl(self, *arguments: str) -> str:
        return self.run("curl", "--silent", "--show-error", *arguments)

    def uvicorn(self, application: str = "echo_app:app") -> int:
        port = free_port()
        self.spawn(
            sys.executable, "-m", "uvicorn", application, f"--port={port}", "--no-access-log"
        )
        wait_for_port(port)
        return port

    def gateway(self, yaml: str, listen: str | None = None) -> Gateway:
        """In `listen`, PORT stands for the gateway's port."""
        return Gateway(self, yaml, listen).start()

    def certificate(self, name: str, signer: str | None = None) -> None:
        """Writes NAME.pem and NAME.key. With no signer, the certificate is an authority."""
        command = [
            "openssl",
            "req",
            "-x509",
            "-nodes",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
        ]
        command += ["-subj", f"/CN={name}", "-out", f"{name}.pem", "-keyout", f"{name}.key"]
        if signer:
            command += ["-CA", f"{signer}.pem", "-CAkey", f"{signer}.key"]
            command += ["-addext", f"subjectAltName=DNS:{name}"]
            command += ["-addext", "basicConstraints=CA:false"]
        self.run(*command)

    def close(self) -> None:
        for process, log in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(f"--- {process.args!r}\n{log.read_text()[-3000:]}")


def proxying(*ports: int, upstream: str = "", route: str = "") -> str:
    """A file that sends every request to these ports."""
    servers = [f"http://127.0.0.1:{port}" for port in ports]
    return (
        f"upstreams: {{up: {{servers: {servers}, {upstream}}}}}\n"
        f"routes: [{{path: /*, upstream: up, {route}}}]\n"
    )
