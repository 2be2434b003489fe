"""What `up` prints, from made-up events of Pulumi's engine."""

import pytest
from pulumi.automation import EngineEvent

from seatrial.cli.summary import Summary
from seatrial.errors import SeatrialError
from tests.support import seatrial

STACK = "urn:pulumi:prod::seatrial::"


def step(op, kind, name, part=None, component="any", **state):
    inputs = {"metadata": {"labels": {"seatrial.dev/part": part}}} if part else {}
    state |= {"inputs": inputs, "parent": f"{STACK}seatrial:index:{'Team' if part == 'teams' else 'Part'}::{component}"}
    urn, side = f"{STACK}seatrial:index:Part$kubernetes:core/v1:{kind}::{name}", "old" if op == "delete" else "new"
    return {"resourcePreEvent": {"metadata": {"op": op, "urn": urn, "type": f"kubernetes:core/v1:{kind}", side: state}}}


def message(severity, text, **more):
    return {"diagnosticEvent": {"severity": severity, "message": f"<{{%reset%}}>{text}\n", **more}}


def summary_of(*events, said=None, shown=None):
    summary = Summary(([] if shown is None else shown).append, set() if said is None else said)
    for event in events:
        summary.note(EngineEvent.from_json(event))
    return summary


CHANGES = [
    step("refresh", "Service", "a/any", "guard"),
    step("same", "DaemonSet", "a/flannel", "network"),
    *(step(op, "Deployment", "a/trainer", "trainer") for op in ("delete-replaced", "replace", "create-replacement")),
    step("update", "Service", "a/trainer", "trainer"),
    step("create", "Release", "istiod", component="mesh"),
    step("delete", "Role", "old/team", "teams", "old"),
    step("delete", "Namespace", "old", "teams", "old", retainOnDelete=True),
]


def test_the_fields_that_would_change_are_named_without_their_values():
    edited = step("update", "Secret", "a/login", "registry")
    edited["resourcePreEvent"]["metadata"]["detailedDiff"] = {"data.password": {"diffKind": "update"}}
    assert summary_of(edited, *CHANGES).changed_fields() == ["  Secret a/login: data.password"]


def test_a_plan_names_what_would_be_lost():
    assert summary_of(*CHANGES).lines(is_done=False) == [
        "Planned:",
        "  mesh       1 to create",
        "  teams.old  1 to delete, 1 to leave in the cluster",
        "    delete Role old/team",
        "  trainer    1 to update, 1 to replace",
        "    replace Deployment a/trainer",
        "    update Service a/trainer",
        "Unchanged: network",
    ]


def test_an_update_has_a_line_for_each_part():
    assert summary_of(*CHANGES).lines(is_done=True)[3:] == ["  trainer    1 updated, 1 replaced", "Unchanged: network"]
    assert summary_of(*CHANGES[:2]).lines(is_done=True) == ["No part has changed."]


def test_without_events_pulumis_output_stands_in():
    summary = summary_of()
    summary.output.append("+ 3 created")
    assert summary.lines(is_done=True) == ["+ 3 created"]


def test_warnings_and_our_own_messages_are_shown_once():
    said, shown = set(), []
    events = [
        message("info", "Namespace a is adopted"),
        message("warning", "no GPU is offered yet"),
        message("info", "Waiting for pods", ephemeral=True),
        message("info", "retrying", urn=CHANGES[0]["resourcePreEvent"]["metadata"]["urn"]),
        message("debug", "registering"),
    ]
    for _ in ("preview", "update"):
        summary_of(*events, said=said, shown=shown)
    assert shown == ["Namespace a is adopted", "warning: no GPU is offered yet"]


@pytest.mark.parametrize("failure", [SeatrialError, KeyboardInterrupt])
def test_pulumis_output_is_shown_only_on_failure(failure):
    summary = summary_of(shown=(shown := []))
    with summary.following():
        summary.output.append("a line")
    assert shown == []
    with pytest.raises(failure), summary.following():
        raise failure
    assert shown == ["a line"]


@pytest.mark.heavy
@pytest.mark.parametrize("flags", [["--format", "json"], ["--bundle", "seen.json"]])
def test_no_check_makes_no_report(flags, tmp_path):
    assert "makes none" in seatrial("up", "--stack", "any", "--no-check", *flags, cwd=tmp_path, expect=2).stderr
