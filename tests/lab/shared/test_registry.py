import re
import secrets
import sys

import pytest

from seatrial.kube import PODS, SECRETS
from seatrial.lab.state import Lab
from seatrial.names import PULL_SECRET
from tests.lab import registry
from tests.lab.support import causes, check, project_with, pulumi_up
from tests.support import seatrial

MODEL = "seatrial-shared/model"


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    text = secrets.token_hex()
    registry.push(tmp_path_factory.mktemp("registry"), MODEL, text)
    return text


@pytest.mark.parametrize(("team", "node"), [("team-a", "worker-1"), ("team-b", "worker-2")])
def test_a_pushed_image_runs_on_every_worker(pushed, team, node):
    assert registry.pulled(MODEL, team, node) == pushed


def test_it_needs_the_login(pushed, tmp_path):
    with registry.client(tmp_path) as admin:
        assert admin.send("GET", f"/v2/{MODEL}/tags/list").json()["tags"] == ["1"]
        assert admin.with_login(("team-a", "wrong")).send("GET", "/v2/").status_code == 401
    kube = Lab().kube
    kube.create(registry.puller(MODEL, "default", "worker-1"))

    def refused(pods):
        return re.search("401 Unauthorized|no basic auth credentials", str(pods[0]["status"]))

    assert refused(kube.wait(PODS, "default", refused, 60, fields="metadata.name=pull-worker-1"))
    kube.delete(PODS, "pull-worker-1", "default", grace=0)


@pytest.mark.slow(area="teams")
def test_a_team_with_anothers_login_is_found():
    def secret(team):
        return Lab().kube.get(SECRETS, PULL_SECRET, team)["data"]

    own = secret("team-b")
    Lab().kube.patch(SECRETS, PULL_SECRET, "team-b", {"data": secret("team-a")})
    try:
        report = check("--stack", "lab", "--only", "registry", expect=1)
    finally:
        Lab().kube.patch(SECRETS, PULL_SECRET, "team-b", {"data": own})
    assert causes(report) == [("registry.no-login", "namespace/team-b")]


@pytest.mark.slow(area="teams")
def test_the_claim_keeps_its_class_and_images_when_the_stack_stops_naming_one(pushed, tmp_path):
    pulumi_up(project_with(tmp_path, storage="existing"))
    try:
        assert registry.pulled(MODEL, "team-a", "worker-1") == pushed
    finally:
        pulumi_up()


@pytest.mark.slow(area="teams")
def test_with_a_host_it_is_served_on_a_node_port_under_the_same_authority(pushed, tmp_path):
    authority = registry.facts()["ca"]
    settings = {"mode": "install", "size": "10Gi", "trustOnNodes": True, "host": "worker-1"}
    pulumi_up(project_with(tmp_path, registry=settings))
    try:
        assert registry.facts() == {"address": "worker-1:30500", "ca": authority}
        assert registry.pulled(MODEL, "team-a", "worker-2") == pushed
        script = (
            "import socket, ssl, sys; context = ssl.create_default_context(cadata=sys.argv[1]); "
            "context.wrap_socket(socket.create_connection(('worker-1', 30500), 9), server_hostname='worker-1')"
        )
        seatrial("lab", "exec", "control-plane", "--", sys.executable, "-c", script, authority)
    finally:
        pulumi_up()
