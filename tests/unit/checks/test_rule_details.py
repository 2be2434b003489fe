"""What a cause says beside its id and subject: its confidence, and the branch of its summary and fix."""

import pytest

from seatrial.checks.network.paths import pattern
from tests.unit.cluster import evidence
from tests.unit.jobs.test_why import Recording as Job
from tests.unit.recordings import Recording


def test_an_island_lists_each_of_its_nodes_once():
    def outcome(source, target):
        return "ok" if (source in "ab") == (target in "ab") else "timeout"

    paths = [{"from": a, "to": b, "outcome": outcome(a, b)} for a in "abcd" for b in "abcd" if a != b]
    assert pattern(paths).islands == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize(("others", "is_the_machine"), [("ok", True), ("timeout", False)])
def test_a_silent_node_address_blames_the_machine_only_where_the_others_answer(others, is_the_machine):
    seen = Recording("overlay-blocked")
    for path in (each for each in seen["network.pairs"]["paths"] if "host" in each):
        path["host"] = "timeout" if path["to"] == "worker-2" else others
    (cause,) = seen.report().findings
    assert (cause.summary == "The other nodes cannot reach worker-2 at all.") == is_the_machine


@pytest.mark.parametrize(("declared", "confidence"), [("2", "certain"), (None, "likely")])
def test_a_missing_gpu_is_certain_by_a_label_and_only_likely_by_a_peer(declared, confidence):
    seen = Recording("gpu-missing")
    for node in seen["gpu.count"]["nodes"]:
        node |= {"declared": declared, "capacity": node["allocatable"]}
    assert [(each.id, each.confidence) for each in seen.report().findings] == [("gpu.missing", confidence)]


@pytest.mark.parametrize(
    ("refusal", "fix"),
    [
        ('failed calling webhook "theirs.example": EOF', "See that the webhook's pod is Ready"),
        ('admission webhook "theirs.example" denied the request', "Change the policy"),
    ],
)
def test_a_refusal_by_a_policy_is_told_from_a_silent_webhook(refusal, fix):
    seen = Recording()
    seen.refuse(refusal)
    (cause,) = seen.report().findings
    assert (cause.id, cause.fix.startswith(fix)) == ("smoke.refused", True)


def test_services_that_fail_from_every_node_are_not_blamed_on_one():
    seen = Recording()
    seen.fail("network.services", lambda _: True)
    assert seen.causes() == ["network.service-unreachable cluster"]


def test_a_suspended_job_is_not_blamed_for_a_name_that_its_last_pod_still_looks_for():
    job = Job("dns-down")
    job.seen["dns"] = Job().seen["dns"]
    job.seen["now"] += 120
    assert job.causes() == ["job.name-not-found"]
    job.case["job"]["spec"]["runPolicy"] = {"suspend": True}
    assert job.causes() == []


@pytest.mark.parametrize(
    ("watches", "said"), [({"mpi": "*"}, "to watch every namespace"), ({}, "is not part of the stack")]
)
def test_an_ignored_job_says_whether_the_stack_installed_its_operator(watches, said):
    job = Job("ignored-as-researcher")
    job.seen["facts"]["watches"] = watches
    assert said in job.report().findings[0].evidence[-1]


@pytest.mark.parametrize("fault", ["mesh-sidecar", "mesh-ambient"])
def test_a_command_that_relabels_a_team_says_what_to_change_in_the_stack(fault):
    (cause,) = Recording(fault).report().findings
    assert ("label" in cause.fix_command, "`mesh: none`" in cause.fix) == (True, True)


@pytest.mark.parametrize(("plugin", "fix"), [("flannel", "Delete the pod network's pod"), ("calico", "Remove the old")])
def test_a_missing_plugin_is_installed_again_only_if_it_is_the_clusters_own(plugin, fix):
    recording = Recording()
    evidence.no_sandbox(recording, f'failed to find plugin "{plugin}" in path [/opt/cni/bin]')
    assert recording.report().findings[0].fix.startswith(fix)
