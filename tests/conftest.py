import contextlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support", "tests.lab.support", "tests.lab.stuck")

from tests.shards import AREAS  # noqa: E402
from tests.support import ROOT, build_wheel  # noqa: E402

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.pop("PYTEST_ADDOPTS", None)  # this run has read it, and those that tests start must not


@pytest.hookimpl(tryfirst=True)  # before -m leaves any out
def pytest_collection_modifyitems(items):
    """So that no slow test falls between the shards."""
    for item in items:
        areas = [marker.kwargs.get("area") for marker in item.iter_markers("slow")]
        if areas and (len(areas) > 1 or areas[0] not in AREAS or not item.path.is_relative_to(ROOT / "tests/lab")):
            raise pytest.UsageError(f"{item.nodeid}: a slow test is a lab test with one area of tests/shards.py")
        if not areas and item.path.is_relative_to(ROOT / "tests/lab/full"):
            raise pytest.UsageError(f"{item.nodeid}: a test on the stack lab-full must be marked slow")


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def server():
    """An HTTP server on loopback that gives `answers` in turn: (status, body) or (status, body, headers)."""
    state = SimpleNamespace(answers=[], requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(SimpleNamespace(path=self.path, headers=self.headers))
            status, body, *headers = state.answers.pop(0)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            data = json.dumps(body).encode() if isinstance(body, dict | list) else body
            parts, length = ([data], len(data)) if isinstance(data, bytes) else (data, None)
            self.send_response_only(status)
            for name, value in ({"Content-Length": length} | dict(*headers)).items():
                self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                for part in parts:
                    self.wfile.write(part)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        state.url = f"http://127.0.0.1:{listening.server_port}"
        threading.Thread(target=listening.serve_forever, args=(0.01,)).start()
        yield state
        listening.shutdown()
