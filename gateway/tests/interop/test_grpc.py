"""grpcio and grpcurl, on both sides of the gateway."""

import json
import queue
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from rig import Gateway, Rig, free_port, proxying, wait_for

HTTP2 = "protocol: http2"


class Server:
    """Its messages are plain bytes, so that no generated code is needed."""

    def __init__(self, name: bytes, options: tuple[tuple[str, int], ...] = ()) -> None:
        self.name, self.port, self.failure = name, free_port(), None
        self.server = grpc.server(ThreadPoolExecutor(16), options=options)
        methods = {
            "Name": grpc.unary_unary_rpc_method_handler(self.say_name),
            "Echo": grpc.unary_unary_rpc_method_handler(lambda message, _: message),
            "Missing": grpc.unary_unary_rpc_method_handler(self.refuse),
            "Hang": grpc.unary_unary_rpc_method_handler(self.hang),
            "Count": grpc.unary_stream_rpc_method_handler(self.count),
            "Join": grpc.stream_unary_rpc_method_handler(lambda parts, _: b"".join(parts)),
            "Chat": grpc.stream_stream_rpc_method_handler(lambda parts, _: map(bytes.upper, parts)),
        }
        self.server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("T", methods)])
        self.health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self.health, self.server)
        reflection.enable_server_reflection([health.SERVICE_NAME], self.server)
        self.server.add_insecure_port(f"127.0.0.1:{self.port}")
        self.server.start()

    def say_name(self, _: bytes, call: grpc.ServicerContext) -> bytes:
        if self.failure:
            call.abort(self.failure, "broken")
        call.set_trailing_metadata([("cost", "7")])
        return self.name

    def refuse(self, _: bytes, call: grpc.ServicerContext) -> None:
        call.abort(grpc.StatusCode.NOT_FOUND, "no such café")

    def hang(self, _: bytes, call: grpc.ServicerContext) -> bytes:
        self.time_left, ended = call.time_remaining(), threading.Event()
        call.add_callback(ended.set)
        ended.wait(60)
        return b""

    def count(self, message: bytes, call: grpc.ServicerContext) -> Iterator[bytes]:
        yield from (b"%d" % number for number in range(3))
        if message == b"fail":
            call.abort(grpc.StatusCode.INTERNAL, "half-way")


@pytest.fixture
def servers() -> Iterator[list[Server]]:
    started = [Server(b"a"), Server(b"b")]
    yield started
    for server in started:
        server.server.stop(None)


def channel(gateway: Gateway) -> grpc.Channel:
    return grpc.insecure_channel(f"127.0.0.1:{gateway.port}", [("grpc.enable_retries", 0)])


def failure(call: grpc.UnaryUnaryMultiCallable, timeout: float = 30) -> tuple[str, str]:
    with pytest.raises(grpc.RpcError) as raised:
        call(b"", timeout=timeout)
    return raised.value.code().name, raised.value.details()


def test_every_kind_of_call_passes_with_its_trailers(rig: Rig, servers: list[Server]) -> None:
    gateway = rig.gateway(proxying(servers[0].port, upstream=HTTP2))
    client = channel(gateway)
    name, call = client.unary_unary("/T/Name").with_call(b"")
    assert (name, dict(call.trailing_metadata())) == (b"a", {"cost": "7"})
    large = bytes(range(256)) * 12_000
    assert client.unary_unary("/T/Echo")(large) == large
    assert list(client.unary_stream("/T/Count")(b"")) == [b"0", b"1", b"2"]
    assert client.stream_unary("/T/Join")(iter([b"x", b"y"])) == b"xy"
    outbox: queue.Queue[bytes | None] = queue.Queue()
    replies = client.stream_stream("/T/Chat")(iter(outbox.get, None), timeout=30)
    for word in (b"one", b"two"):
        outbox.put(word)
        assert next(replies) == word.upper()
    outbox.put(None)
    assert list(replies) == []
    assert failure(client.unary_unary("/T/Missing")) == ("NOT_FOUND", "no such café")
    with pytest.raises(grpc.RpcError, match="half-way"):
        list(client.unary_stream("/T/Count")(b"fail"))
    for status in (404, 500):
        label = f'status="{status}"'
        wait_for(label, lambda label=label: gateway.metric("http_requests_total", label) == 1)


def test_calls_on_one_connection_are_balanced_and_follow_health(
    rig: Rig, servers: list[Server]
) -> None:
    settings = f"{HTTP2}, health_check: {{grpc: true, interval: 50ms}}"
    gateway = rig.gateway(proxying(*(server.port for server in servers), upstream=settings))
    name = channel(gateway).unary_unary("/T/Name")
    served: Counter[bytes] = Counter()

    def both_are_used() -> bool:
        served.update(name(b"") for _ in range(20))
        return min(served[b"a"], served[b"b"]) > 20

    wait_for("calls on both replicas", both_are_used)
    servers[0].health.set("", health_pb2.HealthCheckResponse.NOT_SERVING)
    wait_for("the check to fail", lambda: gateway.replicas()[0]["healthy"] is False)
    assert {name(b"") for _ in range(20)} == {b"b"}


def test_a_replica_that_answers_with_a_failing_status_is_avoided(
    rig: Rig, servers: list[Server]
) -> None:
    gateway = rig.gateway(proxying(*(server.port for server in servers), upstream=HTTP2))
    servers[0].failure = grpc.StatusCode.INTERNAL
    name = channel(gateway).unary_unary("/T/Name")
    codes = Counter(name.future(b"").code().name for _ in range(300))
    assert codes["OK"] > 280, codes


def test_the_gateways_own_errors_are_grpc_statuses(rig: Rig, servers: list[Server]) -> None:
    gateway = rig.gateway(f"""
auth: {{keys: {{api_keys: {{keys: {{ann: "sha256:{"0" * 64}"}}}}}}}}
upstreams:
  up: {{servers: ["http://127.0.0.1:{servers[0].port}"], {HTTP2}}}
  gone: {{servers: ["http://127.0.0.1:{free_port()}"], {HTTP2}}}
routes:
  - {{path: /T/Hang, upstream: up}}
  - {{path: /T/Name, upstream: up, auth: keys}}
  - {{path: /T/Echo, upstream: gone}}
""")
    call = channel(gateway).unary_unary
    assert failure(call("/T/Name"))[0] == "UNAUTHENTICATED"
    assert failure(call("/T/Echo"))[0] == "UNAVAILABLE"
    assert failure(call("/T/Other"))[0] == "UNIMPLEMENTED"
    assert failure(call("/T/Hang"), timeout=2)[0] == "DEADLINE_EXCEEDED"
    assert servers[0].time_left <= 2.1


def test_no_call_is_lost_to_goaway_or_to_a_low_stream_limit(rig: Rig) -> None:
    server = Server(b"a", (("grpc.max_connection_age_ms", 40), ("grpc.max_concurrent_streams", 2)))
    echo = channel(rig.gateway(proxying(server.port, upstream=HTTP2))).unary_unary("/T/Echo")
    messages = [b"%d" % number for number in range(2000)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(echo, messages)) == messages
    server.server.stop(None)


def test_grpcurl_uses_reflection_over_tls(rig: Rig, servers: list[Server]) -> None:
    rig.certificate("ca")
    rig.certificate("localhost", "ca")
    tls = "tls: {cert_file: localhost.pem, key_file: localhost.key}\n"
    gateway = rig.gateway(tls + proxying(servers[0].port, upstream=HTTP2))
    grpcurl = [
        "grpcurl",
        "-cacert",
        "ca.pem",
        "-servername",
        "localhost",
        f"127.0.0.1:{gateway.port}",
    ]
    assert "grpc.health.v1.Health" in rig.run(*grpcurl, "list")
    assert json.loads(rig.run(*grpcurl, "grpc.health.v1.Health/Check")) == {"status": "SERVING"}
