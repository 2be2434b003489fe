import inspect

import pytest

from seatrial.checks.rules import INSTALL_RULES, RULES
from seatrial.checks.table import CHECKS
from seatrial.cli.explain import explain
from seatrial.errors import UsageError
from tests.support import seatrial


def test_every_finding_is_explained(capsys):
    for rule in (*RULES, *INSTALL_RULES):
        explain(rule.id)
        assert rule.explanation, rule.id
        assert rule.explanation in capsys.readouterr().out


def test_every_check_is_explained_with_what_it_can_raise(capsys):
    for id, check in CHECKS.items():
        explain(id)
        said = capsys.readouterr().out
        told = [check.statement, inspect.getdoc(check.observe) or "", *(rule.id for rule in RULES if id in rule.checks)]
        assert [words for words in told if words not in said] == []


def test_a_misspelt_id_gets_a_suggestion():
    with pytest.raises(UsageError, match=r"did you mean network\.pairs\?"):
        explain("network.pair")


def test_the_list_needs_no_cluster_and_no_project(tmp_path):
    listed = seatrial("explain", cwd=tmp_path, env={"KUBECONFIG": str(tmp_path / "absent")}).stdout.split()
    assert {*CHECKS, *(rule.id for rule in RULES)} <= set(listed)
