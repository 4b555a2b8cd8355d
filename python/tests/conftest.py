"""The tests use the installed wheel. Each has a folder and a key of its own, and a chat server on loopback."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"id": "call", "type": "function", "function": function}]}


def results(request):
    told = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    return [text.partition("\n\n[Budget left")[0] for text in told]


def after(*calls):
    """Makes these calls in turn, and then answers with the last result."""

    def reply(request):
        done = results(request)
        return calls[len(done)] if len(done) < len(calls) else done[-1]

    return reply


class Server(ThreadingHTTPServer):
    """Its replies are scripted: `reply` takes a request, and gives a text, a message or an error's status."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.model = {"api": "openai-chat", "base_url": self.url, "model": "m", "stream": False}
        self.reply = lambda request: "42"
        self.seen = []


def as_anthropic_stream(message):
    events = {
        "message_start": {"message": message | {"content": [], "stop_reason": None}},
        "content_block_start": {"index": 0, "content_block": {"type": "text", "text": ""}},
        "content_block_delta": {"index": 0, "delta": message["content"][0] | {"type": "text_delta"}},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": "end_turn"}, "usage": message["usage"]},
        "message_stop": {},
    }
    return "".join(f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n" for kind, data in events.items())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = "OK"
        if "word OK" not in json.dumps(request.get("messages")):
            self.server.seen.append(request)
            reply = self.server.reply(request)
        if isinstance(reply, int):
            return self.send(json.dumps({"error": {"message": "Incorrect API key"}}), status=reply)
        message = {"role": "assistant"} | ({"content": reply} if isinstance(reply, str) else reply)
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        usage = {"prompt_tokens": len(json.dumps(request)) // 4, "completion_tokens": 5}
        usage["total_tokens"] = sum(usage.values())
        body = {"id": "1", "object": "chat.completion", "created": 0, "choices": [choice], "usage": usage}
        if self.path.endswith("/messages"):
            body = {"id": "1", "type": "message", "role": "assistant", "content": [{"type": "text", "text": reply}]}
            body |= {"stop_reason": "end_turn", "usage": {"input_tokens": usage["prompt_tokens"], "output_tokens": 5}}
        body["model"] = request["model"]
        if request.get("stream") and self.path.endswith("/messages"):
            return self.send(as_anthropic_stream(body), "text/event-stream")
        self.send(json.dumps(body))

    def send(self, text, kind="application/json", status=200):
        data = text.encode()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUDIT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    # No client may fall back on a provider's own address.
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{provider}_BASE_URL", "http://127.0.0.1:9")
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)


def audit(words, code=0, program=None):
    """Runs the wheel's program, or the one that Cargo has built."""
    program = program or Path(sys.executable).with_name("audit")
    done = subprocess.run([program, *words.split()], capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def plain_audit(words, code=0):
    return audit(words, code, os.environ["PLAIN_AUDIT"])


def column(run, name):
    return run.cells()[name].to_pylist()


def evidence(path):
    return "".join(file.read_text(errors="replace") for file in Path(path).rglob("*") if file.is_file())


def tasks(count, target="42"):
    return [{"id": f"t{n}", "input": f"Question {n}", "target": target} for n in range(count)]
