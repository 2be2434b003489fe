import pytest

from seatrial.cli.stack import _lines

QUOTA = "kubernetes:core/v1:ResourceQuota team-a/seatrial-team"


@pytest.mark.parametrize(
    ("line", "is_shown"),
    [
        (f" ~  {QUOTA} refreshing", False),
        (f" ~  {QUOTA} refresh", False),
        (f"    {QUOTA}", False),
        (" ~  pulumi:pulumi:Stack seatrial-lab refreshing warning: an old plugin", False),
        (" ~  pulumi:pulumi:Stack seatrial-lab refreshing error: no cluster", True),
        (f" ~  {QUOTA} refreshing failed", True),
        (f" ~  {QUOTA} refreshing (0s) error: the cluster is unreachable", True),
        (f" ~  {QUOTA} update [diff: ~spec]", True),
        (f" +  {QUOTA} create", True),
        (f"    {QUOTA}  warning: slow", True),
        ("    113 unchanged", True),
    ],
)
def test_only_the_lines_that_say_nothing_are_left_out(line, is_shown):
    shown = []
    _lines(shown.append)(line)
    assert shown == ([line] if is_shown else [])


def test_a_planned_step_is_shown_once():
    shown = []
    show = _lines(shown.append)
    for line in (f" +  {QUOTA} create", "@ previewing update....", f" +  {QUOTA} create", f" ~  {QUOTA} update"):
        show(line)
    assert shown == [f" +  {QUOTA} create", f" ~  {QUOTA} update"]
