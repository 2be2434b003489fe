import pytest

from tests.unit.node.site import Site


@pytest.fixture
def site(monkeypatch):
    return Site(monkeypatch)
