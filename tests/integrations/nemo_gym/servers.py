"""Runs in a network namespace of its own: Ray, a scripted vLLM, and NeMo Gym as the manual starts it.

NeMo Gym always joins Ray. The tests reach `Gym` through a socket in the file system.
"""

import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.managers import BaseManager
from urllib.request import urlopen

from leakgym.runs.batch.cluster import LOCAL_CLUSTER, OBJECT_STORE_BYTES, without_dashboard

HEAD = {"host": "127.0.0.1", "port": 11000}
ERRORS = {
    "overflow": (400, "This model's maximum context length is 4096 tokens."),
    "overflow as an error": (422, "context_length_exceeded"),  # the model server passes this one on
    "refusal": (400, "There is no such model."),
}
GENERATED = [1]
requests = []


class ScriptedModel(BaseHTTPRequestHandler):
    """A request's `user` is its script. Each turn is a list of calls, or a word for something else to do."""

    def do_GET(self):
        self.answer(200, {})

    def do_POST(self):
        requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        messages, script = request["messages"], json.loads(request.get("user") or "[]")
        at = sum(message["role"] == "assistant" for message in messages)
        turn = script[at] if at < len(script) else "stop"
        if turn == "hang":
            time.sleep(600)
        if str(turn) in ERRORS:
            return self.answer(ERRORS[turn][0], {"message": ERRORS[turn][1]})
        calls = {"stop": [], "length": [("bash", '{"command": "git reset --hard; git checkout HEAD~"}')]}.get(
            str(turn), turn
        )
        tokens = (GENERATED if one["role"] == "assistant" else str(one["content"]).encode() for one in messages)
        message = {
            "role": "assistant",
            "content": None if calls else "Done.",
            "tool_calls": [
                {"id": f"{at}-{number}", "type": "function", "function": {"name": name, "arguments": arguments}}
                for number, (name, arguments) in enumerate(calls)
            ],
            "prompt_token_ids": [token for part in tokens for token in part],
            "generation_token_ids": GENERATED,
            "generation_log_probs": [-0.5],
        }
        choice = {"index": 0, "message": message, "finish_reason": "length" if turn == "length" else "stop"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        reply = {"id": "reply", "object": "chat.completion", "created": 0, "model": "scripted"}
        return self.answer(200, reply | {"choices": [choice], "usage": usage})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Gym:
    def __init__(self):
        self._loop = asyncio.new_event_loop()

    def start(self, script):
        started = subprocess.Popen(["bash", "-e", "-c", script])
        while started.poll() is None:
            with suppress(OSError), urlopen("http://{host}:{port}/readyz".format(**HEAD)):
                return True
            time.sleep(0.2)
        return False

    def shell(self, script):
        return subprocess.call(["bash", "-e", "-c", script])

    def collect(self, rows, abandon_after=None):
        """Each row's result or error, through the call that NeMo RL makes. `abandon_after` is a number of requests."""
        from nemo_gym.rollout_collection import RolloutCollectionHelper
        from nemo_gym.server_utils import BaseServerConfig

        async def one(row):
            try:
                [result] = RolloutCollectionHelper().run_examples([row], BaseServerConfig(**HEAD))
                return (await result)[1]
            except Exception as error:
                return f"{error!r} {getattr(error, 'response_content', '')}"

        async def every():
            results = asyncio.gather(*map(one, rows))
            if abandon_after is None:
                return await asyncio.wait_for(results, 50)
            while len(requests) < abandon_after:
                await asyncio.sleep(0.1)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            return await asyncio.wait([results]) and None

        requests.clear()
        return self._loop.run_until_complete(every())

    def requests(self):
        """What the model was sent since the last collection began."""
        return requests


def main():
    address = sys.argv.pop()  # NeMo Gym reads the command line
    os.environ.update(LOCAL_CLUSTER)
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    with without_dashboard():
        cluster.add_node(
            num_cpus=1, gcs_server_port=6379, include_dashboard=False, object_store_memory=OBJECT_STORE_BYTES
        )
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 8000), ScriptedModel).serve_forever, daemon=True).start()
    BaseManager.register("Gym", Gym)
    BaseManager(address, b"").get_server().serve_forever()


if __name__ == "__main__":
    main()
