"""What many tests need: tools that keep count, a model server on loopback, and the real command."""

import io
import json
import logging
import subprocess
import sys
import threading
import time
from contextlib import chdir, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import pytest

import remit
import remit.cli
from remit.api.runtime import home_of
from remit.journal.database import Database
from remit.testing import ScriptedModel

ROOT = Path(__file__).parent.parent
on_either_database = pytest.mark.usefixtures("either_database")


class Ledger:
    def __init__(self):
        self.paid = []

        @remit.tool(destinations=["to"], trusted=True)
        def pay(to: str, cents: int) -> str:
            """Pay a supplier."""
            self.paid.append((to, cents))
            return "paid"

        @remit.tool(effect="read", trusted=True)
        def add(a: int, b: int) -> int:
            """Add two integers."""
            return a + b

        self.pay, self.add = pay, add

    def agent(self, *replies, profile=None, tools=(), **options):
        self.model = ScriptedModel(*replies)
        return remit.Agent(profile, tools=[self.pay, self.add, *tools], model=self.model, **options)

    def told(self):
        """The call results in the model's last request."""
        return [message.text for message in self.model.requests[-1].messages if message.role == "tool"]


def allowing(*tools, **fields):
    """A profile that allows these tools, with Remit's own fields."""
    return {"permissions": dict.fromkeys(tools, "allow"), "extensions": {"remit": fields}}


def forbidding(tool, condition):
    """A profile that allows the tool, except where the Cedar condition holds."""
    rule = f'forbid(principal, action == Action::"{tool}", resource) when {{ {condition} }};'
    return allowing(tool, policy=f"permit(principal, action, resource); {rule}")


def asking(*annotations, **fields):
    """A profile that allows `pay`, with a rule that asks about it for each of these annotations."""
    rule = '@ask {} forbid(principal, action == Action::"pay", resource) when {{ context.args.cents > 100 }};'
    policy = " ".join(["permit(principal, action, resource);", *map(rule.format, annotations)])
    return allowing("pay", policy=policy, **fields)


def files_holding(home, text):
    return [path for path in home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def statuses(run):
    return [call.status for call in run.calls]


def journal():
    return home_of(None).journal


def event_types(run_id):
    return [record.event.type for record in journal().records(run_id)]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


def stream_of(*deltas, finish="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks += [{"choices": [{"delta": {}, "finish_reason": finish}]}]
    chunks += [{"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}]
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def says(text):
    return stream_of({"content": text})


def calls(tool, /, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return stream_of({"tool_calls": [{"index": 0, "id": "a", "function": function}]}, finish="tool_calls")


class ModelServer(ThreadingHTTPServer):
    """Sends `replies` in order: a stream's text, `(status, headers, body)`, or a function that returns one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.requests, self.envelopes, self.pages = [], [], [], {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reply_to(self, request):
        reply = self.replies.pop(0)
        return reply() if callable(reply) else reply

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path in self.server.pages else 404)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.pages.get(self.path)).encode())

    def do_POST(self):
        self.server.requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.envelopes.append((self.path, self.headers))
        reply = self.server.reply_to(request)
        status, headers, body = (200, {"Content-Type": "text/event-stream"}, reply) if isinstance(reply, str) else reply
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            for piece in [body] if isinstance(body, str) else body:
                self.wfile.write(piece.encode())

    def log_message(self, *arguments):
        pass


def _checked(done, exit):
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == exit, (done.stdout, done.stderr)
    return done


def _logging_to(stream):
    return mock.patch.object(logging.getLogger("remit"), "handlers", [logging.StreamHandler(stream)])


class Shell:
    """Runs the `remit` command in a scratch folder: in this process, unless you use `start` or `process`."""

    def __init__(self, folder):
        self.folder = folder

    def file(self, name, content):
        (self.folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return self.folder / name

    def start(self, *arguments, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [Path(sys.executable).with_name("remit"), *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, text=True, **streams)

    def finish(self, process, exit=0):
        try:
            stdout, stderr = process.communicate(timeout=900)
        finally:
            process.kill()
        return _checked(subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr), exit)

    def process(self, *arguments, exit=0):
        return self.finish(self.start(*arguments), exit)

    def __call__(self, *arguments, exit=0):
        stdin, stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(3))
        streams = mock.patch.multiple(sys, stdin=stdin, stdout=stdout, stderr=stderr, path=list(sys.path))
        with chdir(self.folder), streams, _logging_to(stderr), pytest.raises(SystemExit) as ended:
            remit.cli.run(list(map(str, arguments)))
        printed = (stream.buffer.getvalue().decode() for stream in (stdout, stderr))
        return _checked(subprocess.CompletedProcess(arguments, ended.value.code or 0, *printed), exit)

    def json(self, *arguments, exit=0):
        return json.loads(self(*arguments, "--json", exit=exit).stdout)


def repository(folder, files):
    """A git repository with these files in one commit."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    commit = "git init -q && git add . && git -c user.name=A -c user.email=a@example.com commit -qm First"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    return folder


def around_an_erasure(monkeypatch, before=lambda: None, after=lambda: None):
    """Once, on each side of the next commit under a tenant's lock, which is how an erasure is recorded."""
    write = Database.write

    def interposed(database, work, lock="journal"):
        if "tenant " not in str(lock):
            return write(database, work, lock)
        monkeypatch.setattr(Database, "write", write)
        before()
        result = write(database, work, lock)
        after()
        return result

    monkeypatch.setattr(Database, "write", interposed)
