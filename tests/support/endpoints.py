"""A model's endpoint on the loopback interface, which answers from a script and is as strict as a real one."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATHS = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}


@dataclass
class Raw:
    """An answer as it goes on the wire. With no status, the connection is dropped."""

    status: int | None
    body: str = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    api: str
    headers: dict
    body: dict


def block(command):
    return f"I will run this.\n\n```bash\n{command}\n```"


def as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def completion(api, text, commands=()):
    """A reply with text, and a tool call for each command. A command is for `bash`, or is a name with arguments."""
    named = [given if type(given) is tuple else ("bash", {"command": given}) for given in commands]
    calls = [(f"call_{number}", *call) for number, call in enumerate(named)]
    if api == "openai":
        uses = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": as_json(given)}}
            for id, name, given in calls
        ]
        message = {"role": "assistant", "content": text or None, "refusal": None, "tool_calls": uses or None}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if uses else "stop"}
        usage = {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14}
        return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    content = [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}, {"type": "text", "text": text}]
    content += [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in calls]
    usage = {"input_tokens": 4, "cache_read_input_tokens": 7, "output_tokens": 3}
    ending = {"stop_reason": "tool_use" if calls else "end_turn", "usage": usage}
    return {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": content, **ending}


def stopped(reason, text="", commands=()):
    """A reply that ended for `reason`."""

    def answer(request):
        body = completion(request.api, text, commands)
        if request.api == "openai":
            body["choices"][0]["finish_reason"] = reason
        else:
            body["stop_reason"] = reason
        return Raw(200, json.dumps(body))

    return answer


def is_object(text):
    with suppress(ValueError):
        return isinstance(json.loads(text), dict)
    return False


def complaint(request):
    """What a real endpoint would refuse."""
    messages, asked, answered = request.body["messages"], [], []
    if request.api == "anthropic" and not ("anthropic-version" in request.headers and "max_tokens" in request.body):
        return "anthropic-version and max_tokens are required"
    if request.headers.get("anthropic-version") == "2026-10-21" and {"temperature", "top_p"} & request.body.keys():
        return "this version takes no sampling parameters"
    for message in messages:
        if not all(is_object(use["function"]["arguments"]) for use in message.get("tool_calls", [])):
            return "a call's arguments are no JSON object"
        blocks = message["content"] if isinstance(message["content"], list) else []
        if not (message["content"] or message.get("tool_calls")) or any(b.get("text") == "" for b in blocks):
            return "a message is empty"
        if request.api == "anthropic" and message["role"] not in ("user", "assistant"):
            return f"there is no role {message['role']}"
        asked += [use["id"] for use in message.get("tool_calls", [])] + [b["id"] for b in blocks if "input" in b]
        answered += [part[key] for part in (message, *blocks) for key in ("tool_call_id", "tool_use_id") if key in part]
    return "each tool call needs its result" if asked != answered or messages[-1]["role"] == "assistant" else ""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(PATHS.get(self.path), {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        if request.api is None or complaint(request):
            answer = Raw(400, complaint(request)) if request.api else Raw(404)
        else:
            answer = self.server.answers.pop(0) if len(self.server.answers) > 1 else self.server.answers[0]
        while callable(answer):
            answer = answer(request)
        if not isinstance(answer, Raw):
            answer = Raw(200, json.dumps(completion(request.api, *(answer if type(answer) is tuple else [answer]))))
        with suppress(OSError):
            if answer.status:
                self.send_response(answer.status)
                for name, value in answer.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                for piece in [answer.body] if isinstance(answer.body, str) else answer.body:
                    self.wfile.write(piece.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(*answers):
    """An answer is text, text with commands, a `Raw`, or a function of the request. The last one repeats."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.requests = list(answers), []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
