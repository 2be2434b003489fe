"""A stack that the first release installed takes Kueue by one setting."""

import shutil

import pytest

from tests.lab.full.shares import Holder, is_admitted, workload_of
from tests.lab.installed import COLD_BUILD_SECONDS
from tests.lab.own.test_from_release import identities, release  # noqa: F401
from tests.support import ROOT, run, seatrial


@pytest.mark.slow(area="upgrade")
def test_its_running_job_is_untouched(release, no_lab, tmp_path):  # noqa: F811
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(ROOT / name, tmp_path)
    stack = (release / "stacks/Pulumi.lab.yaml").read_text()
    (tmp_path / "stacks").mkdir()
    (tmp_path / "stacks/Pulumi.lab.yaml").write_text(
        stack.replace("config:\n", "config:\n  seatrial:queues: install\n")
    )
    seatrial("lab", "up", "--image", "registry", cwd=tmp_path, timeout=COLD_BUILD_SECONDS)
    run("bash", "-c", 'eval "$(.venv/bin/seatrial lab env)" && pulumi up -s lab --yes --skip-preview', cwd=release)
    older = Holder("team-a", "older", 1, 1).start()
    objects, runs = identities(), older.runs()

    assert "PASS: a job has trained here." in seatrial("up", "--stack", "lab", "--yes", cwd=tmp_path).stdout

    assert objects <= identities()
    newer = Holder("team-b", "newer", 1, 1).start()
    assert is_admitted("team-b", "newer")
    assert (older.runs(), workload_of("team-a", "older")) == (runs, None)
    older.finish()
    newer.finish()
    seatrial("preview", "--stack", "lab", "--expect-no-changes", cwd=tmp_path)
