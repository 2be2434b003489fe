import inspect
import pkgutil
import re
import shlex
from importlib import import_module

import pytest

from seatrial import checks
from seatrial.checks.engine.rule import Rule
from seatrial.checks.engine.table import all_checks, all_rules
from seatrial.cli.explain import commands_by_rule, explain
from seatrial.cli.help_pages import COMMAND, all_pages
from seatrial.cli.main import COMMANDS
from seatrial.errors import UsageError
from seatrial.settings import Settings
from tests.support import seatrial

RULES = {rule.id: rule for rule in commands_by_rule()}
IN_PODS = ("seatrial.checks.probe.", "seatrial.checks.ranks.inspector.")  # these import what only an image has


def words(text):
    return " ".join(text.split())


@pytest.mark.heavy
def test_explain_knows_every_rule_in_the_source():
    names = [each.name for each in pkgutil.walk_packages(checks.__path__, "seatrial.checks.")]
    modules = [import_module(name) for name in names if not name.startswith(IN_PODS)]
    written = {each.id for module in modules for each in vars(module).values() if isinstance(each, Rule)}
    assert written - RULES.keys() == set()


def test_every_finding_has_a_page_and_every_page_a_finding():
    assert RULES.keys() - all_pages().keys() == set(), "write their pages in a file of cli/help/"
    assert all_pages().keys() - RULES.keys() == set()


@pytest.mark.heavy
def test_a_page_is_shown_whole_and_no_command_is_broken(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    for id, page in all_pages().items():
        explain(id)
        shown = capsys.readouterr().out
        parts = (RULES[id].explanation, page.means, page.confirm, page.mend)
        expected = "What it means: {} {} How to confirm it: {} How to mend it: {}".format(*parts)
        assert RULES[id].explanation, id
        assert words(expected) in words(shown)
        assert [each for each in COMMAND.findall(words(expected)) if each not in shown] == []


def test_pages_are_short_and_each_is_its_own():
    pages = all_pages()
    assert [id for id, page in pages.items() if not 10 < len(words(page.confirm + page.mend).split()) < 160] == []
    assert len({words(page.confirm + page.mend) for page in pages.values()}) == len(pages)


def test_pages_name_only_our_real_commands_and_sections():
    text = words(" ".join(f"{page.means} {page.confirm} {page.mend}" for page in all_pages().values()))
    ours = [shlex.split(each.strip("`")) for each in COMMAND.findall(text) if each.startswith("`seatrial ")]
    assert {command[1] for command in ours} <= COMMANDS.keys()
    assert set(re.findall(r"seatrial:([a-z]\w*)", text)) <= {field.alias for field in Settings.model_fields.values()}


def test_every_check_is_explained_with_what_it_can_raise(capsys):
    for id, check in all_checks().items():
        explain(id)
        said = capsys.readouterr().out
        told = [
            check.statement,
            inspect.getdoc(check.observe) or "",
            *(rule.id for rule in all_rules() if id in rule.checks),
        ]
        assert [words for words in told if words not in said] == []


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("network.pair", "did you mean network.pairs?"),
        ("job.oom-kiled", "did you mean job.oom-killed?"),
        ("oom-killed", "did you mean job.oom-killed or parts.oom-killed?"),
        ("cluster.mtu", "did you mean network.mtu?"),
        ("zzz", "`seatrial explain` lists them"),
        ("", "`seatrial explain` lists them"),
    ],
)
def test_a_misspelt_id_gets_a_suggestion(typed, hint):
    with pytest.raises(UsageError, match=re.escape(hint)):
        explain(typed)


@pytest.mark.parametrize(
    ("typed", "said", "unsaid"),
    [
        ("[network.mtu]", "How to mend it", "dns."),
        ("dns", "dns.loop", "network."),
        ("job.meet", "job.ranks-apart", "dns."),
    ],
)
def test_an_id_as_copied_a_prefix_and_a_stage_of_why(typed, said, unsaid, capsys):
    explain(typed)
    shown = capsys.readouterr().out
    assert (said in shown, unsaid in shown) == (True, False)


def test_the_list_needs_no_cluster_and_no_project(tmp_path):
    listed = seatrial("explain", cwd=tmp_path, env={"KUBECONFIG": str(tmp_path / "absent")}).stdout.split()
    assert {*all_checks(), *(rule.id for rule in all_rules())} <= set(listed)
