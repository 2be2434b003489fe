import pytest

from seatrial.checks.watch import followed
from tests.unit.watch.live_cluster import LiveCluster, serving


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(followed, "AFTER_A_CHANGE_SECONDS", 0.3)
    monkeypatch.setattr(followed, "LEAST_GAP_SECONDS", 0.3)
    with serving(tmp_path, LiveCluster()) as served:
        yield served
