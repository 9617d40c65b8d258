"""Serves the repositories in the working directory, through git's own CGI program."""

import asyncio
import os
import subprocess

from echo_app import Message, Receive, Send


async def app(scope: Message, receive: Receive, send: Send) -> None:
    if scope["type"] != "http":
        return
    body, has_more = bytearray(), True
    while has_more:
        message = await receive()
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
    headers = {name.decode(): value.decode() for name, value in scope["headers"]}
    environment = os.environ | {
        "GIT_PROJECT_ROOT": os.getcwd(),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": headers.get("git-protocol", ""),
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": scope["path"],
        "QUERY_STRING": scope["query_string"].decode(),
        "CONTENT_TYPE": headers.get("content-type", ""),
    }
    output = await asyncio.to_thread(
        subprocess.check_output, ["git", "http-backend"], input=body, env=environment
    )
    head, content = output.split(b"\r\n\r\n", 1)
    fields = [line.split(b": ", 1) for line in head.split(b"\r\n")]
    await send({"type": "http.response.start", "status": 200, "headers": fields})
    await send({"type": "http.response.body", "body": content})
