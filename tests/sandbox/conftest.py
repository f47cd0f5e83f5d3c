import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import remit
from remit.sandbox import backends


@pytest.fixture(params=["bubblewrap", "landlock"])
def tier(request):
    if obstacle := backends.obstacle(request.param):
        pytest.skip(obstacle)
    return request.param


@pytest.fixture
def make(request):
    """Creates sandboxes, with Remit's own profile fields as `own`, and stops them afterwards."""

    def create(own=None, **options):
        if own is not None:
            options["profile"] = {"extensions": {"remit": own}}
        box = remit.Sandbox.create(**options)
        request.addfinalizer(box.stop)
        return box

    return create


@pytest.fixture
def box(make, tier):
    return make(tier=tier)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    (folder / "src").mkdir(parents=True)
    (folder / "src/app.py").write_text("one\n")
    (folder / "notes.txt").write_text("notes\n")
    return folder


class _Handler(SimpleHTTPRequestHandler):
    def do_POST(self):
        if "Content-Length" in self.headers:
            body = self.rfile.read(int(self.headers["Content-Length"]))
        else:
            body = b"".join(iter(self.rfile.readline, b"0\r\n"))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.headers["Host"].encode() + b" " + body)

    def log_request(self, *details):
        self.server.seen.append(f"{self.command} {self.path}")

    def log_message(self, *details):
        pass


@pytest.fixture
def site(tmp_path):
    """Serves the files in its `folder` on loopback, and notes what it has `seen`."""
    (folder := tmp_path / "site").mkdir()
    (folder / "page").write_text("hello")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.folder, server.seen, server.address = folder, [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
