import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support", "tests.lab.support")

from tests.support import build_wheel  # noqa: E402

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The tests share one lab: first as `make up` left it, and last those that take it apart."""

    def turn(item):
        marker = item.get_closest_marker("turn")
        return item.path.parent.name != "unit", marker.args[0] if marker else 0

    items.sort(key=turn)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))
