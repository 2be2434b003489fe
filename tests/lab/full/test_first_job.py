"""docs/first-job.md, run as it is written. After its first block, nothing but the login that it made is at hand."""

import base64
import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from seatrial import logins, products
from seatrial.kube.objects import name_of
from seatrial.lab.build import conda, images, layers, runner
from seatrial.lab.state import Lab
from tests.lab import registry
from tests.lab.stuck import example, pods_of, submitted, why
from tests.lab.support import in_lab_shell, kubectl
from tests.support import ROOT, SEATRIAL, run, seatrial

pytestmark = pytest.mark.slow(area="day-2")
BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/first-job.md").read_text(), re.DOTALL)
TRAINED = "2 ranks trained y = 3.0x + 1.0"
BASE = "seatrial-shared/torch"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("researcher")
    shutil.copytree(ROOT / "examples/sound", home / "examples/sound")
    in_lab_shell(BLOCKS[0], cwd=home)
    return home


def as_researcher(home, *arguments, **options):
    where = ("--kubeconfig", home / "login.kubeconfig", "--cache-dir", home / "cache")
    return run(Lab().bin / "kubectl", *where, *arguments, **options)


def crane():
    step = conda.environment("crane", ["crane=0.21"], seconds=15)
    runner.build([step], print)
    return step.path / "bin"


def share_the_base_image(folder):
    """The lab cannot reach Docker Hub, so the administrator does what the page suggests for a shared base."""
    recipe, kind = images.RECIPES[products.pytorch.IMAGE](), f"{registry.OCI}.manifest.v1+json"
    stacked = []
    with registry.client(folder) as admin:
        for layer in (layers.base(), *recipe.layers):
            archive, digest = layers.archive(layer), layers.digest(layer)
            if not admin.send("HEAD", f"/v2/{BASE}/blobs/{digest}").ok:
                upload = admin.send("POST", f"/v2/{BASE}/blobs/uploads/").headers["Location"]
                with archive.open("rb") as data:
                    admin.send("PUT", upload, params={"digest": digest}, data=data).raise_for_status()
            size = archive.stat().st_size
            stacked.append({"mediaType": f"{registry.OCI}.layer.v1.tar", "digest": digest, "size": size})
        rootfs = {"type": "layers", "diff_ids": [each["digest"] for each in stacked]}
        described = {"architecture": "amd64", "os": "linux", "config": recipe.config(), "rootfs": rootfs}
        config = admin.upload(BASE, f"{registry.OCI}.config.v1+json", json.dumps(described).encode())
        admin.put_manifest(BASE, "1", kind, {"mediaType": kind, "config": config, "layers": stacked})


def test_the_page_from_start_to_end(home, tmp_path):
    share_the_base_image(tmp_path)
    page = "".join(BLOCKS[1:])
    stock = f"BASE={products.pytorch.IMAGE.reference()}\n"
    assert stock in page
    page = page.replace(stock, f"BASE=localhost:5050/{BASE}:1\n")
    page = re.sub(r"(?m)^(.*?) +# exits (\d)$", r"code=0; \1 || code=$?; [ $code = \2 ]", page)
    path = os.pathsep.join(map(str, (crane(), Lab().bin, Path(SEATRIAL).parent, "/usr/bin", "/bin")))
    script = f"set -exo pipefail; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{page}"
    shell = ("env", "-i", f"HOME={home}", f"PATH={path}", "LANG=C.UTF-8", "timeout", "240", "bash", "-c", script)
    done = run(*shell, cwd=home)
    print(done.stdout, done.stderr)

    losses = [float(loss) for loss in re.findall(r"(?m)^step \d+ loss (\S+)$", done.stdout)]
    assert (len(losses), losses[-1] < losses[0] / 1000) == (40, True)
    answers = done.stdout.partition(TRAINED)[2]
    of_the_sound_job, _, of_the_typo = answers.partition("typo created")
    assert "succeeded" in of_the_sound_job
    assert ("[job.image-pull-fails]" in of_the_typo, "team-a/first-job:2" in of_the_typo) == (True, True)
    assert not as_researcher(home, "get", "pytorchjobs", "-o", "name").stdout


def test_the_sound_trainjob_trains(home):
    seatrial("lint", home / "examples/sound/trainjob.yaml", "--kubeconfig", home / "login.kubeconfig")
    with submitted(example("sound/trainjob", "team-a")) as body:
        as_researcher(home, "wait", "--for=condition=Complete", "trainjob/first-trainjob", "--timeout=150s")
        logs = [Lab().kube.logs(name_of(pod), "team-a", "node") for pod in pods_of(body)]
        assert [TRAINED in log for log in logs] == [True, True], logs
        why(body, state="succeeded")


def test_a_login_is_private_ends_in_time_and_holds_nothing_of_the_administrators(home):
    file = home / "login.kubeconfig"
    assert file.stat().st_mode & 0o777 == 0o600
    (user,) = YAML(typ="safe").load(file)["users"]
    assert list(user["user"]) == ["token"]
    claims = json.loads(base64.urlsafe_b64decode(user["user"]["token"].split(".")[1] + "=="))
    assert (claims["exp"] - claims["iat"], claims["exp"] <= time.time() + 8 * 3600) == (8 * 3600, True)


def test_a_login_has_the_rights_of_its_teams_group_and_no_more(home):
    def rules(listed):
        return {" ".join(line.split()) for line in listed.splitlines()}

    # Any service account may read the cluster's public keys, so the member is in their group too.
    member = ("--as=member", "--as-group=team-a", "--as-group=system:serviceaccounts")
    for namespace in ("team-a", "team-b", "seatrial-registry", logins.NAMESPACE):
        listing = ("auth", "can-i", "--list", "-n", namespace)
        assert rules(as_researcher(home, *listing).stdout) == rules(kubectl(*listing, *member)), namespace


@pytest.mark.parametrize(
    "command",
    [
        "-n team-b get pods",
        "-n seatrial-registry get secret registry-login",
        "delete resourcequota seatrial-team --dry-run=server",
        "delete networkpolicy seatrial-team --dry-run=server",
        "label namespace team-a owner=me --dry-run=server",
        "-n kube-public create secret generic lasting --dry-run=server",
        "-n kube-public run lasting --image=none --dry-run=server",
    ],
)
def test_what_a_login_may_not_do(home, command):
    assert "forbidden" in as_researcher(home, *command.split(), expect=1).stderr


def test_a_login_cannot_renew_itself(home):
    done = seatrial("kubeconfig", "--team", "team-a", "--kubeconfig", home / "login.kubeconfig", expect=1)
    assert (done.stdout, "no login can renew itself" in done.stderr) == ("", True)
