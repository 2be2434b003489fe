"""`seatrial kubeconfig`, against a made-up API server."""

import base64
import json
import threading
from http.server import ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import typer
from typer.testing import CliRunner

from seatrial.certificates import Authority
from seatrial.cli import kubeconfig as command
from seatrial.errors import SeatrialError, UsageError
from tests.support import SEATRIAL, run, write_kubeconfig
from tests.unit.answering import Answering

TOKEN = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJtYWRlLXVwLWZvci1hLXRlc3QifQ.c2lnbmF0dXJlLW9mLW5vYm9keQ"
FACTS = {"data": {"facts.json": json.dumps({"settings": {"teams": {"vision": {}, "older": {}}}})}}
ACCOUNTS = "/api/v1/namespaces/kube-public/serviceaccounts/seatrial-login-"


@pytest.fixture
def cluster(tmp_path):
    asked = []

    class Handler(Answering):
        def do_GET(self):
            self.answer(200, FACTS if "facts" in self.path else {"gitVersion": "v1.35.0"})

        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["spec"])
            status = {"vision/token": 201, "denied/token": 403}.get(self.path.removeprefix(ACCOUNTS).rstrip("?"), 404)
            granted = {"status": {"token": TOKEN, "expirationTimestamp": "2027-01-01T08:00:00Z"}}
            self.answer(status, granted if status == 201 else {"message": "no"})

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        admin = write_kubeconfig(tmp_path / "admin", address, {"token": "the-administrators", "as": "root"})
        yield SimpleNamespace(admin=admin, address=address, asked=asked)
        server.shutdown()


def failure_of(cluster, *arguments):
    app = typer.Typer()
    app.command()(command.kubeconfig)
    return CliRunner().invoke(app, ["--kubeconfig", str(cluster.admin), *map(str, arguments)]).exception


@pytest.mark.heavy
def test_on_stdout_the_token_is_whole_and_a_redirected_file_is_made_private(cluster, tmp_path):
    script = 'umask 022; "$0" kubeconfig --team vision --duration 1h30m --kubeconfig admin >login'
    said = run("sh", "-c", script, SEATRIAL, cwd=tmp_path).stderr
    login = json.loads((tmp_path / "login").read_text())
    assert [each["user"] for each in login["users"]] == [{"token": TOKEN}]
    assert [each["cluster"] for each in login["clusters"]] == [{"server": cluster.address}]
    assert login["contexts"][0]["context"]["namespace"] == "vision"
    assert ((tmp_path / "login").stat().st_mode & 0o777, cluster.asked) == (0o600, [{"expirationSeconds": 5400}])
    assert said == f"This login has the rights of vision on {cluster.address}, until 2027-01-01T08:00:00Z.\n"


def test_a_file_is_private_and_replaces_only_an_earlier_login(cluster, tmp_path):
    file, before = tmp_path / "login", cluster.admin.read_text()
    for _ in range(2):
        assert failure_of(cluster, "--team", "vision", "--file", file) is None
        assert (file.stat().st_mode & 0o777, TOKEN in file.read_text()) == (0o600, True)
        file.chmod(0o644)
    (tmp_path / "link").symlink_to(file)
    for other in (cluster.admin, tmp_path / "link", tmp_path, tmp_path / "absent/login"):
        assert isinstance(failure_of(cluster, "--team", "vision", "--file", other), UsageError)
    assert (cluster.admin.read_text(), len(cluster.asked)) == (before, 2)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["admin", "link", "login"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--team", "visoin"], "did you mean vision?"),
        (["--team", "older"], "run `seatrial up`"),
        (["--team", "denied"], "no login can renew itself"),
        (["--team", "../vision"], "--team takes"),
        *((["--team", "vision", "--duration", each], "from 10m to 24h") for each in ("25h", "9m", "8", "", "-1h")),
    ],
)
def test_what_is_refused(cluster, arguments, said):
    failure = failure_of(cluster, *arguments)
    assert (isinstance(failure, SeatrialError), said in str(failure)) == (True, True), failure


def test_of_the_administrators_cluster_only_its_address_and_certificates_are_passed_on(tmp_path):
    pair = Authority.create("cluster").issue("admin")
    (tmp_path / "both.pem").write_text(pair.key + pair.certificate)
    more = {"certificate-authority": "both.pem", "proxy-url": "http://me:hunter2@proxy.invalid", "extensions": [{}]}
    file = write_kubeconfig(tmp_path / "admin", "https://me:hunter2@api.invalid", **more)
    entry = command._cluster_entry(SimpleNamespace(context="test", kubeconfigs=[file]))
    assert base64.b64decode(entry.pop("certificate-authority-data")).decode() == pair.certificate
    assert entry == {"server": "https://api.invalid"}
