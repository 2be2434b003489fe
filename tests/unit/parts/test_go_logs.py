"""The line that ended a Go program, in each usual format."""

import pytest

from seatrial.checks.parts.go_logs import errors_in

LINES = [
    "F0102 03:04:05.678901       1 main.go:12] cannot start: no disk",
    'E0102 03:04:05.678901       1 run.go:72] "cannot start" err="no disk" logger="setup"',
    '{"level":"error","ts":"2026-01-02T03:04:05Z","msg":"cannot start","error":"no disk","stacktrace":"main.main\\n',
    '2026-01-02T03:04:05Z\tERROR\tcannot start\t{"error": "no disk"}',
    'time="2026-01-02T03:04:05Z" level=fatal msg="cannot start" error="no disk"',
    "FATA[0000] cannot start: no disk",
]


@pytest.mark.parametrize("line", LINES)
def test_the_fatal_line_is_found_among_others(line):
    log = [(1.0, "E0102 03:04:05.6 1 a.go:1] an old error"), (99.0, line), (99.0, "main.main"), (99.0, "main.go:12")]
    assert [each.text for each in errors_in(log, exited_at=100) if each.is_fatal] == ["cannot start: no disk"]


def test_an_old_error_did_not_end_it_and_a_lost_race_is_none():
    log = [(float(at), f"E0102 03:04:05.6 1 a.go:1] try {at} failed") for at in range(3)]
    log.append((99.0, "E0102 03:04:05.6 1 a.go:1] the object has been modified"))
    assert [(each.count, each.is_fatal) for each in errors_in(log, exited_at=100)] == [(3, False)]
