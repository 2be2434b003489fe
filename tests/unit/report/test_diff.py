"""`diff`, on bundles made of the lab's recordings."""

import json
import re
from dataclasses import replace

import pytest
import typer

from seatrial.checks.check import observe
from seatrial.checks.diff import diff
from seatrial.checks.engine import bundle
from seatrial.checks.engine.selection import select
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.report.origin import Origin
from seatrial.checks.why import observe as observe_job
from seatrial.cli import diff as command
from seatrial.cli.reports import changes
from seatrial.errors import UsageError
from tests.support import ROOT
from tests.unit.cli.test_reports import PIECES, from_markdown
from tests.unit.job_cluster import NAME, NAMESPACE, serving, steps
from tests.unit.recordings import Recording

STORED = ROOT / "tests/stored/1"
CUT_OFF = "network.node-cut-off node/worker-2"


@pytest.fixture
def compared(tmp_path):
    def compare(*sides):
        for name, side in zip("ab", sides, strict=True):
            recording = Recording(side) if isinstance(side, str) else side
            is_recording = isinstance(recording, Recording)
            bundle.save(Snapshot.from_json(recording.data) if is_recording else recording, tmp_path / name)
        return diff(tmp_path / "a", tmp_path / "b")

    return compare


def states(found):
    return {f"{each.finding.id} {each.finding.subject}": each.state for each in found.findings}


def healthy(**fields):
    recording = Recording()
    recording.data |= fields
    return recording


def test_a_fault_is_new_then_remains_then_is_mended(compared):
    for before, after, state, verdict in [
        ("healthy", "overlay-blocked", "new", "fail"),
        ("overlay-blocked", "overlay-blocked", "remaining", "pass"),
        ("overlay-blocked", "healthy", "mended", "pass"),
    ]:
        found = compared(before, after)
        assert (states(found), found.verdict) == ({CUT_OFF: state}, verdict)


def test_the_same_bundle_twice_shows_no_change(compared):
    found = compared("healthy", "healthy")
    assert (found.findings, found.checks, found.versions, found.notes, found.verdict) == ((), (), (), (), "pass")


def left_out(recording):
    del recording.data["checks"]["network.pairs"]


def node_untested(recording):
    recording["network.pairs"]["untested"] = {"worker-2": "not Ready"}


def node_gone(recording):
    recording["cluster.nodes"]["nodes"].pop()


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (left_out, "network.pairs did not run"),
        (lambda recording: recording.put("network.pairs", "skipped"), "was skipped"),
        (lambda recording: recording.put("network.pairs", "blocked"), "was blocked"),
        (lambda recording: recording.put("network.pairs", "error"), "could not tell"),
        (node_untested, "did not test worker-2 (not Ready)"),
        (node_gone, "has no node worker-2"),
        (lambda recording: recording.data.update(node="worker-1"), "only the node worker-1"),
    ],
)
def test_what_b_did_not_look_at_is_not_mended(edit, said, compared):
    edit(later := Recording())
    found = compared("overlay-blocked", later)
    assert (states(found), found.verdict) == ({CUT_OFF: "not_retested"}, "inconclusive")
    assert said in found.findings[0].remark


def test_a_fault_that_a_wider_one_may_hide_is_not_mended(compared):
    found = compared("overlay-blocked", "overlay-down")
    assert (states(found)[CUT_OFF], found.verdict) == ("not_retested", "fail")


def test_a_fault_in_a_namespace_that_b_left_out_is_not_mended(compared):
    (subject,) = {finding.subject for finding in Recording("mesh-sidecar").report().findings}
    others = [name for name in Recording().data["namespaces"] if f"namespace/{name}" != subject]
    assert set(states(compared("mesh-sidecar", healthy(namespaces=others))).values()) == {"not_retested"}
    assert set(states(compared("mesh-sidecar", "healthy")).values()) == {"mended"}


def test_a_new_fault_that_a_did_not_look_for_may_be_older(compared):
    left_out(earlier := Recording())
    assert "may be older" in compared(earlier, "overlay-blocked").findings[0].remark
    assert compared("healthy", "overlay-blocked").findings[0].remark == ""


def test_a_waiver_mends_nothing_and_its_end_fails(compared):
    waived = Recording("overlay-blocked")
    waived.data["waivers"] = [{"id": "network.node-cut-off", "subject": "*", "reason": "r", "expiry": "2999-01-01"}]
    assert states(compared("overlay-blocked", waived)) == {CUT_OFF: "remaining"}
    found = compared(waived, "overlay-blocked")
    assert (states(found), found.verdict) == ({CUT_OFF: "worse"}, "fail")


def test_a_symptom_that_gets_a_cause_is_not_mended(compared):
    found = compared("overlay-blocked", "hosts-overlay-blocked")
    assert states(found)[CUT_OFF] == "remaining"


def test_versions_and_speeds(compared):
    def parts(**images):
        return [{"subject": name, "images": [image]} for name, image in images.items()]

    before = healthy(origin={"kubernetes": "v1.34.3"}, parts=parts(dns="dns:1", same="a:1", gone="b:1"))
    after = healthy(origin={"kubernetes": "v1.35.0"}, parts=parts(dns="dns:2", same="a:1"))
    for stream in after["network.throughput"]["streams"]:
        stream["gbps"] /= 2
    found = compared(before, after)
    changed = [(each.name, each.before, each.after) for each in found.versions]
    assert changed == [("Kubernetes", "v1.34.3", "v1.35.0"), ("dns", "dns:1", "dns:2"), ("gone", "b:1", None)]
    assert re.search(r"median stream .*Gbit/s \(-50%\)", changes.as_markdown(found))
    assert found.verdict == "pass"
    assert compared(before, healthy(origin={"kubernetes": "v1.34.3"})).versions == ()  # B did not look for parts


def test_a_check_records_the_images_of_the_parts(compared, tmp_path):
    def with_dns(image):
        template = {"metadata": {"labels": {}}, "spec": {"containers": [{"name": "coredns", "image": image}]}}
        metadata = {"name": "coredns", "namespace": "kube-system", "generation": 1, "uid": "u"}
        status = dict.fromkeys(("replicas", "readyReplicas", "updatedReplicas", "observedGeneration"), 1)
        spec = {"replicas": 1, "template": template, "selector": {"matchLabels": {"k8s-app": "kube-dns"}}}
        cluster.lists["/apis/apps/v1/deployments"] = [{"metadata": metadata, "spec": spec, "status": status}]
        return observe(select(["parts.health"], [], []), cluster.kubeconfig, namespace=NAMESPACE)

    with serving(tmp_path) as cluster:
        hooks = [f"admissionregistration.k8s.io/v1/{each}webhookconfigurations" for each in ("mutating", "validating")]
        others = ["storage.k8s.io/v1/storageclasses", "apiregistration.k8s.io/v1/apiservices"]
        for path in ("apps/v1/daemonsets", "apps/v1/statefulsets", *hooks, *others):
            cluster.lists[f"/apis/{path}"] = []
        (change,) = compared(with_dns("coredns:1.11"), with_dns("coredns:1.12")).versions
    assert vars(change) == {
        "name": "deployment/coredns in kube-system",
        "before": "coredns:1.11",
        "after": "coredns:1.12",
    }


@pytest.mark.parametrize(
    ("before", "after", "note"),
    [
        ({"cluster_id": "1", "server": "a"}, {"cluster_id": "2", "server": "a"}, "are of different clusters"),
        ({"cluster_id": "1", "server": "a"}, {"cluster_id": "1", "server": "b"}, None),
        ({"cluster_id": "1", "server": "a"}, {"server": "b"}, "may be of different clusters"),
        ({"time": "2027-01-02T00:00:01Z"}, {"time": "2027-01-02T00:00:00Z"}, "B is older"),
        ({"time": "2027-01-02T00:00:01Z"}, {"time": "2027-01-02"}, None),
    ],
)
def test_notes(before, after, note, compared):
    notes = compared(healthy(origin=before), healthy(origin=after)).notes
    assert [note in each for each in notes] == ([True] if note else [])


def test_a_job_is_mended_only_if_it_was_examined_again(compared, tmp_path):
    with serving(tmp_path) as cluster:
        cluster.start(steps("step # loss nan"), steps("step # loss nan"))
        sick = observe_job(NAME, kubeconfig=cluster.kubeconfig, namespace=NAMESPACE)
        cluster.lists["/api/v1/pods"].clear()
        cluster.start(steps("step # loss 0.5"), steps("step # loss 0.5"))
        well = observe_job(NAME, kubeconfig=cluster.kubeconfig, namespace=NAMESPACE)
        cluster.start_plain("other", steps("step # loss 0.5"))
        other = observe_job("other", kubeconfig=cluster.kubeconfig, namespace=NAMESPACE)
    found = compared(sick, well)
    assert (list(states(found).values()), [each.after for each in found.jobs]) == (["mended"], ["training"])
    assert [each.state for each in compared(sick, other).findings if each.is_fault] == ["not_retested"]


def test_bundles_of_different_commands_are_refused():
    with pytest.raises(UsageError, match=r"healthy.* is from `seatrial check` and .*stuck.* from `seatrial why`"):
        diff(STORED / "healthy.bundle.json", STORED / "stuck.bundle.json")


@pytest.mark.parametrize("format", list(command.Format))
@pytest.mark.parametrize(("names", "code"), [(("healthy", "broken"), 1), (("broken", "healthy"), 0)])
def test_the_command_on_bundles_of_the_first_format(format, names, code, capsys):
    with pytest.raises(typer.Exit) as ended:
        command.diff(*(STORED / f"{name}.bundle.json" for name in names), format)
    shown = capsys.readouterr().out
    assert (ended.value.exit_code, "network.node-cut-off" in shown, "2026-12-25" in shown) == (code, True, True)
    if format == "json":
        assert [state for state, found in json.loads(shown)["findings"].items() if found] == [["mended", "new"][code]]


@pytest.mark.parametrize("format", list(command.Format))
def test_a_secret_in_an_edited_bundle_is_masked(format, tmp_path, capsys):
    for name, image in (("a", "dns:1"), ("b", "https://robot:k7Qp2xVb9Lm4Zr@registry.invalid/dns")):
        stored = json.loads((STORED.parent / "3/healthy.bundle.json").read_text())
        stored["snapshot"]["parts"] = [{"subject": "dns", "images": [image]}]
        (tmp_path / name).write_text(json.dumps(stored))
    with pytest.raises(typer.Exit):
        command.diff(tmp_path / "a", tmp_path / "b", format)
    shown = capsys.readouterr().out
    assert ("k7Qp2xVb9Lm4Zr" in shown, "registry.invalid" in shown) == (False, True)


def test_text_from_a_bundle_stays_text(compared):
    def saying(words):
        found = compared("overlay-blocked", healthy(parts=[{"subject": "a", "images": ["b"]}]))
        (mended,) = found.findings
        mended = replace(mended, remark=words, finding=replace(mended.finding, summary=words, subject=words))
        side = replace(found.before, file=words, origin=Origin(version=words, context=words))
        version = replace(found.checks[0], name=words, before=words)
        found = replace(found, before=side, notes=(words,), findings=(mended,), versions=(version,))
        text = "\n".join(line.plain for line in changes.lines(found))
        return len(text.splitlines()), "\x1b" in text, from_markdown(changes.as_markdown(found)).tags

    assert saying(f"a{''.join(PIECES)}z") == saying("harmless")
