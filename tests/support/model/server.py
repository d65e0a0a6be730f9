"""Serves scripts. A prompt names its script, and the number of tool results so far picks the step."""

import json
import re
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.model.dialects import BY_ENDPOINT
from support.model.steps import Step, say

# Every message from abreast ends with this section.
TURN = "## Returning your result"


class Request:
    def __init__(self, path, dialect):
        self.text = json.dumps(dialect.body, ensure_ascii=False)
        self.model = dialect.body.get("model") or re.search(r"models?/(.*)[:/]", path)[1]
        self.tools = dialect.tools()
        self.results = [json.dumps(result, ensure_ascii=False) for result in dialect.results()]
        self.turn = max(0, self.text.count(TURN) - 1)
        """How often the conversation has been continued."""
        latest = self.text.rpartition(TURN)[2]
        self.results_this_turn = [result for result in self.results if result in latest]


class Script:
    """A step may be a function from the request to a step, and may wait there for something to happen."""

    def __init__(self, prompt, steps):
        self.prompt = prompt
        self.requests = []
        self._conversations = [[steps]]
        self._current = [steps]

    def then(self, *steps):
        """What the next fresh agent with this prompt does. The last of these repeats."""
        self._conversations.append([steps])
        return self

    def continued(self, *steps):
        """What the agent given last does when its conversation is next continued. The last one repeats."""
        self._conversations[-1].append(steps)
        return self

    @property
    def results(self):
        """What each tool call gave the model, in the latest conversation."""
        return self.requests[-1].results

    def answer(self, request):
        self.requests.append(request)
        if not request.results and not request.turn and self._conversations:
            self._current = self._conversations.pop(0)
        turn = min(request.turn, len(self._current) - 1)
        steps, position = self._current[turn], len(request.results_this_turn if turn else request.results)
        step = steps[position] if position < len(steps) else say("That is all.")
        return step if isinstance(step, Step) else step(request)


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults = []
        self._scripts = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def script(self, *steps):
        """Give an agent the script's `prompt`, and the model takes these steps."""
        self._scripts.append(Script(f"Follow script number {len(self._scripts)}.", steps))
        return self._scripts[-1]

    def step_for(self, request):
        named = re.search(r"Follow script number (\d+)\.", request.text)
        # A request without tools is the CLI's own: a title, a summary.
        if not named or not request.tools:
            return say("ok")
        try:
            return self._scripts[int(named[1])].answer(request)
        except Exception as fault:
            self.faults.append(fault)
            return say(f"The script failed: {fault!r}")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(404, "{}")

    # The CLIs have this server as their proxy too, so whatever else they try to reach ends here.
    do_CONNECT = do_HEAD = do_GET

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        kind = next((kind for ending, kind in BY_ENDPOINT.items() if path.endswith(ending)), None)
        if not kind:
            return self._send(404, "{}")
        dialect = kind(json.loads(body))
        step = self.server.step_for(Request(path, dialect))
        if step.kind == "refuse":
            return self._refuse(*step.arguments)
        events = getattr(dialect, step.kind)(*step.arguments)
        return self._send(200, "".join(map(_server_sent, events)), "text/event-stream")

    def _refuse(self, status, message, code, headers, fields):
        message = message or HTTPStatus(status).phrase
        kind = code or message.lower().replace(" ", "_")
        error = {"type": kind, "code": code or status, "message": message, **fields}
        self._send(status, json.dumps({"type": "error", "error": error}), headers=headers.items())

    def _send(self, status, text, content_type="application/json", headers=()):
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(text.encode())


def _server_sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
