"""Every report says when it was made, of which cluster, and by which version."""

import json
import socket
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import pytest

import seatrial
from seatrial.checks import check as checking
from seatrial.checks.engine import bundle
from seatrial.checks.engine.judge import judge
from seatrial.checks.engine.origins import of_unreached, without_login
from seatrial.checks.engine.selection import select
from seatrial.checks.replay import replay
from seatrial.checks.report.origin import Origin
from seatrial.cli import reports
from seatrial.errors import UsageError
from tests.support import ROOT, write_kubeconfig
from tests.unit.job_cluster import NAMESPACE, serving
from tests.unit.recordings import Recording

SECRET = "k7Qp2xVb9Lm4Zr"
OLD = Origin(time="2025-03-04T05:06:07Z", version="0.0.9", context="prod", server="https://10.1.2.3", kubernetes="v1.3")


@pytest.fixture
def cluster(tmp_path):
    with serving(tmp_path) as made_up:
        made_up.lists["/api/v1/namespaces"].append({"metadata": {"name": "kube-system", "uid": "the-uid"}})
        made_up.server = json.loads(made_up.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        yield made_up


def observed(kubeconfig):
    return checking.observe(select(["cluster.api"], [], []), kubeconfig, namespace=NAMESPACE)


def assert_is_now_and_of(origin, cluster):
    assert timedelta(0) <= datetime.now(UTC) - datetime.fromisoformat(origin.time) < timedelta(minutes=5)
    named = (origin.version, origin.context, origin.server, origin.cluster_id, origin.kubernetes)
    assert named == (version("seatrial"), "test", cluster.server, "the-uid", "v1.35.0")


def test_a_check(cluster):
    assert_is_now_and_of(seatrial.check(kubeconfig=cluster.kubeconfig, only=["cluster.api"]).origin, cluster)


def test_a_why(cluster):
    cluster.submit()
    assert_is_now_and_of(cluster.why().origin, cluster)


def test_a_lint_names_a_cluster_only_if_it_asked_one(cluster):
    job = ROOT / "examples/b-pytorchjob.yaml"
    assert seatrial.lint(job, kubeconfig=cluster.kubeconfig).origin.cluster() == f"test at {cluster.server}"
    offline = seatrial.lint(job, offline=True).origin
    assert (bool(offline.time), offline.version, offline.cluster()) == (True, version("seatrial"), "")


def test_an_id_that_we_may_not_read_is_left_out(cluster):
    cluster.forbidden.add("kube-system")
    report = judge(observed(cluster.kubeconfig))
    assert (report.verdict, report.origin.server) == ("pass", cluster.server)
    assert report.to_json()["origin"]["cluster_id"] is None


def test_a_cluster_that_does_not_answer_is_named(tmp_path):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{bound.getsockname()[1]}"
        config = write_kubeconfig(tmp_path / "config", server)
        made = [judge(observed(config)), seatrial.why("a", kubeconfig=config)]
    assert {(each.verdict, each.origin.cluster()) for each in made} == {("inconclusive", f"test at {server}")}


def test_naming_a_silent_cluster_does_not_call_it(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert of_unreached(write_kubeconfig(tmp_path / "config", server), None).server == server
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()


@pytest.mark.parametrize("format", reports.FORMATS)
def test_a_replay_tells_of_the_observation_in_every_format(format, cluster, tmp_path):
    bundle.save(replace(observed(cluster.kubeconfig), origin=OLD), tmp_path / "bundle")
    shown = reports.render(replay(tmp_path / "bundle"), format)
    told = ["2025-03-04", "05:06:07", "0.0.9", "prod", "10.1.2.3", "v1.3", version("seatrial")]
    assert [words for words in told if words not in shown] == []


def test_only_another_version_is_said_to_judge_again():
    made = (
        "Made on 2025-03-04 at 05:06:07 UTC by seatrial {}, of the cluster prod at https://10.1.2.3 (Kubernetes v1.3)."
    )
    ours = version("seatrial")
    assert OLD.sentence() == f"{made.format('0.0.9')} Judged again by seatrial {ours}."
    assert replace(OLD, version=ours).sentence() == made.format(ours)


@pytest.mark.parametrize("format", ["1", "2"])
def test_an_earlier_bundle_says_only_what_it_knows(format):
    report = replay(ROOT / "tests/stored" / format / "healthy.bundle.json")
    assert report.origin == Origin(time="2026-12-25", version="0.1.0", kubernetes="v1.34.3")
    assert "Made on 2026-12-25 by seatrial 0.1.0." in reports.render(report, "text")


def test_a_date_in_another_form_is_damage(tmp_path):
    stored = (ROOT / "tests/stored/2/healthy.bundle.json").read_text()
    (tmp_path / "bundle").write_text(stored.replace('"date": "2026-12-25"', '"date": "12/25/2026"'))
    with pytest.raises(UsageError, match=r"damaged.*12/25/2026"):
        replay(tmp_path / "bundle")


@pytest.mark.parametrize(
    ("server", "context"),
    [
        ("http://admin:SECRET@HOST", "test"),
        ("http://admin:SECRET@HOST", "lab-SECRET"),
        ("http://SECRET@HOST", "test"),
        ("http://HOST/proxy/SECRET", "test"),
        ("http://HOST/?access=SECRET", "test"),
        ("http://HOST", "admin:SECRET@prod"),
        ("http://HOST", "https://admin:SECRET@prod"),
        ("http://HOST", "prod?token=SECRET"),
    ],
)
def test_no_credential_in_a_clusters_names_leaves(server, context, cluster, tmp_path):
    host = cluster.server.removeprefix("http://")
    server, context = server.replace("SECRET", SECRET).replace("HOST", host), context.replace("SECRET", SECRET)
    bundle.save(observed(write_kubeconfig(tmp_path / "odd", server, name=context)), tmp_path / "bundle")
    saved = (tmp_path / "bundle").read_text()
    assert (SECRET in saved, host in json.loads(saved)["snapshot"]["origin"]["server"]) == (False, True)


def test_a_command_does_not_name_a_context_that_holds_a_credential(tmp_path):
    stored = json.loads((ROOT / "tests/stored/2/broken.bundle.json").read_text())
    stored["snapshot"] = Recording("operator-down").data | {"context": f"admin:{SECRET}@prod"}
    (tmp_path / "bundle").write_text(json.dumps(stored))
    shown = reports.render(replay(tmp_path / "bundle"), "text")
    assert (SECRET in shown, "EXAMINED_CONTEXT" in shown, "the cluster ***@prod" in shown) == (False, True, True)


@pytest.mark.parametrize(
    "context",
    [
        "kubernetes-admin@kubernetes",
        "arn:aws:eks:us-east-1:123456789012:cluster/training",
        "arn:aws:iam::123456789012:user/ada@training.us-east-1.eksctl.io",
        "vision/api-prod-example-org:6443/ada@example.org",
        "default/api-prod-example-org:6443/kube:admin",
        "oidc:ada@prod",
        "gke_project_us-central1-a_training",
    ],
)
def test_an_ordinary_context_stays(context):
    assert without_login(context) == context
