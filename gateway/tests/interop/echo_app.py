"""An ASGI application for uvicorn. It describes each request, and echoes WebSocket messages."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from typing import Any

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


async def app(scope: Message, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        await receive()
        await send(
            {"type": "websocket.accept", "subprotocol": next(iter(scope["subprotocols"]), None)}
        )
        while (message := await receive())["type"] == "websocket.receive":
            await send(message | {"type": "websocket.send"})
    elif scope["type"] == "http":
        await describe(scope, receive, send)


async def describe(scope: Message, receive: Receive, send: Send) -> None:
    digest, has_more = hashlib.sha256(), True
    while has_more:
        message = await receive()
        digest.update(message.get("body", b""))
        has_more = message.get("more_body", False)
    is_stream = scope["path"] == "/events"
    kind = b"text/event-stream" if is_stream else b"application/json"
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", kind)]})
    if is_stream:
        await send({"type": "http.response.body", "body": b"data: first\n\n", "more_body": True})
        await receive()
        return
    headers = {name.decode(): value.decode() for name, value in scope["headers"]}
    seen = {"path": scope["path"], "headers": headers, "sha256": digest.hexdigest()}
    body = json.dumps(seen | {"padding": "text " * 500}).encode()
    await send({"type": "http.response.body", "body": body})
