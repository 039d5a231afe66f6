"""An OpenAI-compatible endpoint on loopback, whose replies are scripted."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.adapters import tagged


class Model(ThreadingHTTPServer):
    """`script` has a command for each turn, or a pair of an HTTP status and a message, or an event to wait for.

    A dictionary is the reply's choice itself.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.tools = None
        self.url, self.script, self.conversations = f"http://127.0.0.1:{self.server_port}/v1", [], []

    def answer(self, messages):
        self.conversations.append(messages)
        turn = self.script[sum(message["role"] == "assistant" for message in messages)]
        if isinstance(turn, threading.Event):
            turn.wait()
            turn = (503, "Too late.")
        if isinstance(turn, tuple):
            return turn[0], {"error": {"message": turn[1]}}
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": tagged(turn)}}
        if isinstance(turn, dict):
            choice |= turn
        usage = {"prompt_tokens": 100, "completion_tokens": 100, "total_tokens": 200}
        about = {"id": "1", "object": "chat.completion", "created": 0, "model": "scripted"}
        return 200, about | {"choices": [choice], "usage": usage}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.tools = request.get("tools")
        status, answer = self.server.answer(request["messages"])
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with Model() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
