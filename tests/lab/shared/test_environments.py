"""Other ways to the installed lab: charts, someone else's program, a stack from `init`, files from a server."""

import hashlib
import json
import re
import shutil
import tarfile

import pytest

from seatrial import stacks
from seatrial.names import cache_folder
from tests.lab.support import get, in_lab_shell, kubectl, project_with
from tests.support import ROOT

PROGRAM = """
import json, pulumi, pulumi_kubernetes
from seatrial.products import File
from seatrial.components.charts import Bundle, Charted, Release
from seatrial.components.site import Site
from seatrial.kube import Kube
from seatrial.settings import Mirror

site, chart, users = Site(Kube(), Mirror(files="mirror")), File("sample.tgz", "", None), json.load(open("values.json"))
releases = [Release(name, chart, {"pools": [], "word": "ours"}, users, keep=name == "kept") for name in ("kept", "new")]
provider = pulumi_kubernetes.Provider("cluster", upsert_existing_objects=True)
with site.declaring():
    Charted("sample", site, Bundle("sample", releases), pulumi.ResourceOptions(providers=[provider]))
"""


def pulumi(folder, command, **options):
    script = f"pulumi stack select --create test && pulumi {command} --yes --skip-preview"
    return in_lab_shell(script, cwd=folder, **options)


@pytest.mark.slow(area="settings")
def test_a_chart_is_installed_upgraded_kept_and_taken_back(tmp_path):
    def up(*flags, **values):
        (tmp_path / "values.json").write_text(json.dumps(values))
        pulumi(tmp_path, " ".join(["up", *flags]))

    def seen():
        found = get("configmaps", "-n", "sample", "-l", "app.kubernetes.io/managed-by=Helm")["items"]
        return {
            each["metadata"]["name"]: (each["metadata"]["uid"], json.loads(each["data"]["values"])) for each in found
        }

    (tmp_path / "mirror").mkdir()
    with tarfile.open(packed := tmp_path / "mirror/sample.tgz", "w:gz") as archive:
        archive.add(ROOT / "tests/lab/workloads/chart", "sample")
    (tmp_path / "mirror/SHA256SUMS").write_text(f"{hashlib.sha256(packed.read_bytes()).hexdigest()}  sample.tgz\n")
    (tmp_path / "Pulumi.yaml").write_text("name: charts\nruntime: python\noptions: {refresh: always}\n")
    (tmp_path / "__main__.py").write_text(PROGRAM)
    try:
        up()
        uid, values = seen()["kept"]
        assert values == {"word": "ours", "pools": [], "limits": {"cpu": 1, "memory": 1}}
        up(word="theirs", limits={"cpu": 2})
        assert seen()["kept"] == (uid, {"word": "theirs", "pools": [], "limits": {"cpu": 2, "memory": 1}})
        assert get("configmap", "kept-hook", "-n", "sample")["data"] == {"word": "theirs"}
        pulumi(tmp_path, "destroy")
        assert seen().keys() == {"kept"}
        up(word="again")
        assert (seen()["kept"], len(seen())) == ((uid, values | {"word": "again"}), 2)
        up("--expect-no-changes", word="again")
        kubectl(
            "label",
            "secrets",
            "-n",
            "sample",
            "-l",
            "name=kept,status=deployed",
            "--overwrite",
            "status=pending-upgrade",
        )
        stopped = in_lab_shell("pulumi preview 2>&1 || true", cwd=tmp_path).stdout
        assert re.search(r"kubectl .*--context seatrial-lab -n sample delete secret sh.helm.release.v1.kept.v", stopped)
    finally:
        kubectl("delete", "namespace", "sample", "--ignore-not-found", "--wait=false")


@pytest.mark.slow(area="settings")
def test_inside_someone_elses_program_with_their_provider(tmp_path):
    shutil.copytree(ROOT / "examples/pulumi", tmp_path, dirs_exist_ok=True)
    try:
        pulumi(tmp_path, "up")
        assert get("configmap", "datasets", "-n", "speech")["data"]
        assert get("resourcequotas", "-n", "speech")["items"]
        state = json.loads(in_lab_shell("pulumi stack export", cwd=tmp_path).stdout)["deployment"]["resources"]
        assert [each["urn"].rpartition("::")[2] for each in state if "pulumi:providers" in each["type"]] == ["cluster"]
        pulumi(tmp_path, "destroy")
        # The lab has one cluster, so the one that seatrial examines is made to pass for another.
        program = tmp_path / "__main__.py"
        program.write_text(
            "import seatrial.kube\nseatrial.kube.Kube.cluster_id = lambda _: 'other'\n" + program.read_text()
        )
        assert "seatrial checked other" in pulumi(tmp_path, "up", expect=None).stdout
        assert get("rolebindings", "-n", "speech")["items"] == []
    finally:
        kubectl("delete", "namespace", "speech", "--ignore-not-found", "--wait=false")


def test_init_writes_a_stack_that_changes_nothing_of_what_is_there(tmp_path):
    def versions():
        kinds = "deployments,daemonsets,crds,namespaces,clusterroles,mutatingwebhookconfigurations,storageclasses"
        items = [
            *get(kinds, "-A", "-l", "seatrial.dev/stack=lab")["items"],
            *get("configmaps", "-n", "kube-public")["items"],
        ]
        return {
            each["metadata"]["uid"]: each["metadata"].get("generation") or each["metadata"]["resourceVersion"]
            for each in items
        }

    before = versions()
    in_lab_shell("seatrial init --stack found", cwd=tmp_path)
    parts = stacks.load("found", tmp_path).parts()
    absent = dict.fromkeys(("operators.adaptdl", "operators.kuberay", "queues", "watch"), "none")
    assert {name: part.mode for name, part in parts.items() if part.mode != "existing"} == absent
    in_lab_shell("pulumi stack select --create found && pulumi up --yes --skip-preview", cwd=tmp_path)
    assert versions() == before


@pytest.mark.parametrize(
    ("answer", "said"),
    [((200, b"other"), "has the checksum"), ((200, b"cut", {"Content-Length": 999}), "cut short"), ((404, b""), "404")],
)
@pytest.mark.slow(area="settings")
def test_a_bad_download_stops_the_preview(answer, said, server, tmp_path):
    shutil.rmtree(cache_folder() / "files", ignore_errors=True)
    server.answers += [answer] * 3
    project = project_with(tmp_path, mirror={"images": "lab.invalid", "files": server.url})
    done = in_lab_shell("pulumi preview -s lab", cwd=project, expect=None)
    assert done.returncode
    assert re.search(rf"{server.url}/trainer-v1\S+jaxjobs.yaml.* {said}", done.stdout)
