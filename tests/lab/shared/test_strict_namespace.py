"""A sound namespace with rules of its own gets no red."""

import pytest

from tests.lab.strict import LABEL, NAMESPACE, assert_asks_for, strict_namespace
from tests.lab.support import check

pytestmark = pytest.mark.slow(area="causes")


def test_a_policy_is_named_with_its_flag_and_a_limit_range_is_met():
    asked = ("-n", NAMESPACE, "--only", "network.pairs,webhook.calls,mesh.proxy,operator.jobs")
    with strict_namespace():
        assert_asks_for(check(*asked, expect=3))
        report = check(*asked, "--label", f"{LABEL}=42")
    assert (report["findings"], report["trained"]) == ([], True)
