"""Real servers on loopback: the released registry fills a volume, and today's takes it over with our settings."""

import json
import socket
import subprocess
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest
import requests

from seatrial.certificates import Authority
from seatrial.components import keys, registry_config, registry_start
from seatrial.components.registry_config import ADMINISTRATOR
from seatrial.lab.build import programs, runner
from tests.lab.registry import DOCKER, OCI, Client, digest_of
from tests.support import eventually

pytestmark = pytest.mark.slow(area="upgrade")

TEAMS = ["team-a", "team-ab", "team-b", "shared", "seatrial"]


class Servers:
    def __init__(self, folder):
        self.folder, self.volume, self.logins = folder, folder / "volume", {}
        self.volume.mkdir()
        for name, text in keys.serving({}, Authority.create("test"), ["localhost", "127.0.0.1"], 90).items():
            (folder / name).write_text(text)

    @contextmanager
    def released(self):
        self.logins, port = keys.logins({}, "seatrial", []), self._free_port()
        tls = {"certificate": str(self.folder / "tls.crt"), "key": str(self.folder / "tls.key")}
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.volume)}, "delete": {"enabled": True}},
            "http": {"addr": f"127.0.0.1:{port}", "relativeurls": True, "tls": tls},
        }
        (self.folder / "config.json").write_text(json.dumps(config))
        with self._serving(programs.DISTRIBUTION, "registry", port) as client:
            yield client

    @contextmanager
    def current(self, teams, **storage):
        self.logins, port = keys.logins(self.logins, ADMINISTRATOR, teams), self._free_port()
        (self.folder / "htpasswd").write_text(self.logins["htpasswd"])
        config = registry_config.config(teams)
        config["storage"] |= {"rootDirectory": str(self.volume / registry_start.NEW_ROOT), **storage}
        config["http"] |= {
            "address": "127.0.0.1",
            "port": str(port),
            "tls": {"cert": str(self.folder / "tls.crt"), "key": str(self.folder / "tls.key")},
            "auth": {"htpasswd": {"path": str(self.folder / "htpasswd")}},
        }
        (self.folder / "template.json").write_text(json.dumps(config))
        registry_start.prepare(self.volume, self.folder / "template.json", self.folder / "config.json", teams)
        with self._serving(programs.ZOT, "zot", port) as admin:
            yield {
                "admin": admin,
                **{team: admin.with_login((team, self.logins[f"password.{team}"])) for team in teams},
            }

    @staticmethod
    def _free_port():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    @contextmanager
    def _serving(self, module, name, port):
        program = module.program(name, seconds=120)
        runner.build([program], print)  # the lab's own build leaves out the released registry
        command = [program.path / name, "serve", self.folder / "config.json"]
        login = (self.logins["username"], self.logins["password"])
        client = Client(f"https://127.0.0.1:{port}", self.folder / "ca.crt", login)

        def answers():
            with suppress(requests.ConnectionError):
                return client.send("GET", "/v2/").ok

        with subprocess.Popen(command, env={"OTEL_TRACES_EXPORTER": "none"}) as process:
            try:
                eventually(lambda: process.poll() is not None or answers())
                assert process.poll() is None
                yield client
            finally:
                process.kill()


def contents(client, name, reference):
    """All that a pull fetches, by digest."""
    answer = client.send("GET", f"/v2/{name}/manifests/{reference}")
    answer.raise_for_status()
    manifest, found = answer.json(), {digest_of(answer.content): answer.headers["Content-Type"]}
    for child in manifest.get("manifests", []):
        found |= contents(client, name, child["digest"])
    for blob in filter(None, [manifest.get("config"), *manifest.get("layers", [])]):
        assert digest_of(client.send("GET", f"/v2/{name}/blobs/{blob['digest']}").content) == blob["digest"]
        found[blob["digest"]] = "blob"
    return found


def push_as_docker(client, name):
    """A manifest list, as `docker buildx` pushes."""
    config = client.upload(name, "application/vnd.docker.container.image.v1+json", b'{"os": "linux"}')
    layer = client.upload(name, "application/vnd.docker.image.rootfs.diff.tar.gzip", b"layer")
    manifest = {"mediaType": f"{DOCKER}.v2+json", "config": config, "layers": [layer]}
    child = client.put_manifest(name, None, manifest["mediaType"], manifest)
    child["platform"] = {"os": "linux", "architecture": "amd64"}
    client.put_manifest(
        name, "1", f"{DOCKER}.list.v2+json", {"mediaType": f"{DOCKER}.list.v2+json", "manifests": [child]}
    )


def fill(old):
    """Gives the names and references of what can be pulled."""
    overwritten = old.push("model", "first")
    for tag in ("1", "latest"):
        second = old.push("model", "second", tag=tag)
    old.put_manifest("model", "index", f"{OCI}.index.v1+json", {"manifests": [second]})  # with no mediaType
    push_as_docker(old, "research/deep/docker")
    for name in ("model/blobs", "team-b/old", "team-c/old", "damaged"):
        old.push(name, name)
    damaged = old.send("GET", "/v2/damaged/manifests/1").json()["config"]["digest"]
    old.send("DELETE", f"/v2/damaged/blobs/{damaged}").raise_for_status()
    old.send("DELETE", f"/v2/model/manifests/{old.push('model', 'gone', tag='gone')['digest']}").raise_for_status()
    named = [(name, "1") for name in ("research/deep/docker", "model/blobs", "team-b/old", "team-c/old")]
    return [*named, *(("model", reference) for reference in ("1", "latest", "index", overwritten["digest"]))]


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    servers = Servers(tmp_path_factory.mktemp("registry"))
    with servers.released() as old:
        stored = {image: contents(old, *image) for image in fill(old)}
    with servers.current(TEAMS) as clients:
        yield SimpleNamespace(clients=clients, stored=stored, old_login=old.login)


def test_every_stored_image_is_pulled_unchanged(upgraded):
    team = upgraded.clients["team-b"]
    assert {image: contents(team, *image) for image in upgraded.stored} == upgraded.stored
    assert team.send("GET", "/v2/model/tags/list").json()["tags"] == ["1", "index", "latest"]


def test_the_released_login_is_refused(upgraded):
    old = upgraded.clients["admin"].with_login(upgraded.old_login)
    assert old.send("GET", "/v2/model/manifests/1").status_code == 401


def changes_by(client, name, digest):
    return {
        client.send("POST", f"/v2/{name}/blobs/uploads/").status_code,
        client.send("PUT", f"/v2/{name}/manifests/1", f"{OCI}.manifest.v1+json", data=b"{}").status_code,
        client.send("DELETE", f"/v2/{name}/manifests/{digest}").status_code,
    }


@pytest.mark.parametrize("name", ["model", "seatrial-shared/base"])
@pytest.mark.parametrize("team", TEAMS)
def test_every_team_reads_and_only_the_administrator_writes_what_is_shared(upgraded, team, name):
    digest = upgraded.clients["admin"].push("seatrial-shared/base", "base")["digest"]
    assert contents(upgraded.clients[team], name, "1")
    assert changes_by(upgraded.clients[team], name, digest) == {403}


@pytest.mark.parametrize("owner", ["team-ab", "team-b", "shared", "seatrial"])
def test_a_team_reaches_nothing_of_anothers(upgraded, owner):
    own, other, name = upgraded.clients[owner], upgraded.clients["team-a"], f"{owner}/private"
    digest = own.push(name, name)["digest"]
    (layer,) = (each["digest"] for each in own.send("GET", f"/v2/{name}/manifests/1").json()["layers"])
    for path in ("manifests/1", "tags/list", f"blobs/{layer}"):
        assert other.send("GET", f"/v2/{name}/{path}").status_code == 403
    assert changes_by(other, name, digest) == {403}
    assert name in own.send("GET", "/v2/_catalog").json()["repositories"]
    assert name not in other.send("GET", "/v2/_catalog").json()["repositories"]

    mount = {"mount": layer, "from": name}
    assert own.send("POST", f"/v2/{owner}/copy/blobs/uploads/", params=mount).status_code == 201
    assert other.send("POST", "/v2/team-a/copy/blobs/uploads/", params=mount).status_code == 202  # upload it yourself
    assert {other.send(method, f"/v2/team-a/copy/blobs/{layer}").status_code for method in ("HEAD", "GET")} == {404}
    assert own.send("DELETE", f"/v2/{name}/manifests/{digest}").ok


def test_a_stored_image_under_a_teams_name_is_that_teams(upgraded):
    assert upgraded.clients["team-a"].send("GET", "/v2/team-b/old/manifests/1").status_code == 403


def test_a_team_pushes_dockers_formats_and_a_moved_tag_leaves_its_image(upgraded):
    team = upgraded.clients["team-a"]
    push_as_docker(team, "team-a/docker")
    before = contents(team, "team-a/docker", "1")
    team.push("team-a/docker", "newer")
    assert contents(team, "team-a/docker", next(iter(before))) == before


def test_a_removed_teams_login_is_refused_and_its_images_stay_closed(tmp_path):
    servers = Servers(tmp_path)
    with servers.released() as old:
        old.push("late/old", "stored before it was a team")
    with servers.current(["team-a"]) as clients:
        assert contents(clients["team-a"], "late/old", "1")
    with servers.current(["team-a", "late"]) as clients:
        clients["late"].push("late/new", "new")
        login = clients["late"].login
    with servers.current(["team-a"]) as clients:
        assert clients["admin"].with_login(login).send("GET", "/v2/").status_code == 401
        for name in ("late/old", "late/new"):
            assert clients["team-a"].send("GET", f"/v2/{name}/manifests/1").status_code == 403
            assert contents(clients["admin"], name, "1")


def test_garbage_collection_takes_only_what_no_image_uses(tmp_path):
    servers = Servers(tmp_path)
    with servers.released() as old:
        stored = {image: contents(old, *image) for image in fill(old)}
    with servers.current([], gcDelay="1s", gcInterval="1s", gcMaxSchedulerDelay="10ms") as clients:
        admin = clients["admin"]
        unused = {
            name: admin.upload(name, "unused", name.encode())["digest"] for name in ("model", "research/deep/docker")
        }
        eventually(lambda: not any(admin.send("GET", f"/v2/{n}/blobs/{d}").ok for n, d in unused.items()), 120)
        assert {image: contents(admin, *image) for image in stored} == stored
