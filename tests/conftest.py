import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support", "tests.lab.support")

from tests.support import build_wheel  # noqa: E402

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (item.path.parent.name != "unit", item.get_closest_marker("last") is not None))


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))
