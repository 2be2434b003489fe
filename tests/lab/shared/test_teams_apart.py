"""Two teams, each with only its own role and its own login for the registry."""

import json

import pytest

from seatrial import products, workloads
from seatrial.lab.build import images, layers
from tests.lab import registry
from tests.lab.jobs import Job
from tests.lab.support import claim, get, on_claim, pod
from tests.support import seatrial

pytestmark = pytest.mark.slow(area="teams")

# So that the registry is reached from inside the team's namespace, as by a pod that builds images.
RELAY = """
import asyncio

async def copy(reader, writer):
    while data := await reader.read(1 << 20):
        writer.write(data)
        await writer.drain()
    writer.close()

async def relay(reader, writer):
    answers, requests = await asyncio.open_connection("registry.seatrial-registry.svc", 5000)
    await asyncio.gather(copy(reader, requests), copy(answers, writer))

async def main():
    await (await asyncio.start_server(relay, port=5000)).serve_forever()

asyncio.run(main())
"""


class Member:
    def __init__(self, team):
        self.team, self.identity = team, ("--as", f"member-of-{team}", "--as-group", team)

    def kubectl(self, *arguments, **options):
        return seatrial("lab", "kubectl", *self.identity, *arguments, **options)

    def create(self, body, *arguments, **options):
        return self.kubectl("create", "-f", "-", *arguments, stdin=json.dumps(body), **options)

    def refusal_of(self, body):
        return self.create(body, "--dry-run=server", expect=1).stderr

    def start_relay(self):
        serving = {
            "command": ["python", "-c", RELAY],
            "readinessProbe": {"tcpSocket": {"port": 5000}, "periodSeconds": 1},
        }
        self.create(pod("relay", self.team, "", container=serving))
        self.kubectl("-n", self.team, "wait", "pod/relay", "--for=condition=Ready", "--timeout=90s")

    def registry(self, folder):
        login = registry.login_of(self.team, *self.identity)
        return registry.forwarded(folder, login, *self.identity, "-n", self.team, "pod/relay")

    def reaches(self, address):
        script = f"from socket import *; setdefaulttimeout(2); print(socket().connect_ex(({address!r}, 5000)))"
        return self.kubectl("-n", self.team, "exec", "relay", "--", "python", "-c", script).stdout == "0\n"


OWNER, OTHER = Member("team-a"), Member("team-b")
NAME = "team-a/trainer"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    for member in (OWNER, OTHER):
        member.start_relay()
    python = [layers.archive(layer).read_bytes() for layer in images.RECIPES[products.python.IMAGE]().layers]
    with OWNER.registry(tmp_path_factory.mktemp("owner")) as client:
        digest = client.push(NAME, "private", [registry.shell_layer(), *python])["digest"]
    yield f"{registry.facts()['address']}/{NAME}:1"
    with OWNER.registry(tmp_path_factory.mktemp("owner")) as client:
        client.send("DELETE", f"/v2/{NAME}/manifests/{digest}").raise_for_status()


@pytest.fixture(scope="module")
def job(image):
    """It runs the team's own image, and waits at its gate."""
    OWNER.create(claim("apart", OWNER.team))
    waiting = Job(workloads.PYTORCH, OWNER.team, "apart", gate="apart", image=image)
    for role in waiting.body["spec"][workloads.PYTORCH.roles_key].values():
        role["template"]["spec"]["imagePullSecrets"] = [{"name": "seatrial-registry"}]
    OWNER.create(waiting.body)
    waiting.await_ranks_saying("started")
    return waiting


def test_another_team_cannot_read_overwrite_or_delete_the_image(image, tmp_path):
    manifest = f"/v2/{NAME}/manifests/1"
    with OTHER.registry(tmp_path) as client:
        client.push("team-b/own", "its login works")
        tried = [("GET", manifest), ("PUT", manifest), ("DELETE", manifest), ("POST", f"/v2/{NAME}/blobs/uploads/")]
        assert [client.send(*request).status_code for request in tried] == [403] * len(tried)
    for namespace, secret in (("team-a", "seatrial-registry"), ("seatrial-registry", "registry-login")):
        assert "Forbidden" in OTHER.kubectl("-n", namespace, "get", "secret", secret, expect=1).stderr


def test_another_team_cannot_run_the_image_from_a_node_that_has_it(job, image):
    (status,) = job.ranks()[0]["status"]["containerStatuses"]
    for name in (image, status["imageID"], "sha256:ab12"):
        assert "another team's image" in OTHER.refusal_of(pod("cached", OTHER.team, "true", name))
    init = {"initContainers": [{"name": "init", "image": image}]}
    assert "another team's image" in OTHER.refusal_of(pod("cached", OTHER.team, "true", **init))
    changed = OTHER.kubectl("-n", OTHER.team, "set", "image", "pod/relay", f"main={image}", expect=1)
    assert "another team's image" in changed.stderr
    for name in ("team-b/own:1", "seatrial-shared/base:1", "model:1", "team-abc/model:1"):
        OTHER.create(pod("allowed", OTHER.team, "true", image.replace(f"{NAME}:1", name)), "--dry-run=server")


def test_another_team_cannot_reach_its_pods(job):
    address = get("-n", OWNER.team, "pod", "relay")["status"]["podIP"]
    assert OWNER.reaches(address)
    assert not OTHER.reaches(address)
    assert OTHER.reaches(get("-n", "seatrial-registry", "service", "registry")["spec"]["clusterIP"])
    for command in (["logs", "relay"], ["exec", "relay", "--", "true"], ["delete", "pytorchjob", job.name]):
        assert "Forbidden" in OTHER.kubectl("-n", OWNER.team, *command, expect=1).stderr


def test_another_team_cannot_preempt_its_job(job):
    classes = [each["metadata"]["name"] for each in get("priorityclasses")["items"] if each["value"] > 0]
    assert classes
    for name in classes:
        assert "Forbidden" in OTHER.refusal_of(pod("urgent", OTHER.team, "true", priorityClassName=name))
    own = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "own"}, "value": 9}
    assert "Forbidden" in OTHER.refusal_of(own)


def test_the_team_trains_on_the_image_that_it_pushed(job):
    on_claim("apart", OWNER.team, "touch /data/open")
    job.assert_trained()
