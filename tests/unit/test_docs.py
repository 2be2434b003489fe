import re
import shlex
import sys

import pytest
import typer
from ruamel.yaml import YAML

from seatrial import settings
from seatrial.checks.preflight.rules import INSTALL_RULES
from seatrial.checks.replay import replay
from seatrial.cli import kubectl_plugin, main
from seatrial.cli.reports import text
from seatrial.lab.faults import FAULTS
from tests import manual
from tests.support import ROOT, run

every_page = pytest.mark.parametrize("file", manual.PAGES, ids=lambda file: str(file.relative_to(ROOT)))


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def test_the_generated_tables_are_current():
    run(sys.executable, "scripts/write-docs", "--check")


def test_the_readmes_picture_is_current():
    run(sys.executable, "scripts/draw-report", "--check")


def test_every_fault_and_conflict_is_documented():
    for name, ids in {"installing": [rule.id for rule in INSTALL_RULES], "lab": FAULTS}.items():
        assert [id for id in ids if f"`{id}`" not in page(name)] == []


def test_the_example_of_settings_is_valid():
    example = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", page("settings"), re.DOTALL)[1])
    assert settings.Settings.parse(settings.own_values(example["config"])).teams["vision"].gpus == 32


def test_every_example_of_a_section_is_valid():
    examples = [
        YAML(typ="safe").load(token.content)
        for file in manual.PAGES
        for token in manual.tokens(file)
        if token.type == "fence" and token.info == "yaml" and token.content.startswith("seatrial:")
    ]
    assert len(examples) >= 3
    for example in examples:
        settings.Settings.parse(settings.own_values(example))


def test_the_readmes_report_is_real():
    (sample,) = re.findall(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert text.render(replay(ROOT / "tests/unit/jobs/stuck/paddle.json")).startswith(sample)


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in manual.links(ROOT / "README.md")}
    assert {f"docs/{file.name}" for file in ROOT.glob("docs/*.md")} - listed == set()


def leads_somewhere(link, file):
    path, _, anchor = link.partition("#")
    target = (file.parent / path).resolve() if path else file
    return target.exists() and (not anchor or anchor in manual.anchors(target))


@every_page
def test_every_link_and_anchor_resolves(file):
    relative = [link for link in manual.links(file) if not link.startswith("https://")]
    assert [link for link in relative if not leads_somewhere(link, file)] == []


@pytest.mark.parametrize("link", ["nothing.md", "checking.md#nothing", "#nothing"])
def test_a_dead_link_would_be_found(link):
    assert not leads_somewhere(link, ROOT / "docs/checking.md")


@every_page
def test_a_block_that_is_tested_elsewhere_names_a_test(file):
    named = [block.tested_in for block in manual.shell_blocks(file) if block.tested_in]
    assert [test for test in named if not (ROOT / test).is_file()] == []


@pytest.fixture(scope="module")
def cli():
    main._add_commands([])
    return typer.main.get_command(main.app)


def invocations(line):
    """The arguments of each `seatrial` in a line of shell."""
    words = shlex.shlex(line.replace('"$(', "(").replace(')"', ")"), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    found, is_open = [], False
    for word in words:
        if set(word) <= set(words.punctuation_chars):
            is_open = False
        elif is_open:
            found[-1].append(word)
        elif word.rpartition("/")[2] == "seatrial":
            found.append([])
            is_open = True
    return [arguments for arguments in found if arguments]


def subcommand(cli, arguments):
    command, (arguments, _) = cli, kubectl_plugin.rearranged(arguments)
    while arguments and arguments[0] in getattr(command, "commands", {}):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def parse(cli, arguments):
    """Raises the usage error that the command would, and runs nothing."""
    command, rest = subcommand(cli, arguments)
    assert not hasattr(command, "commands"), f"no such command: {arguments}"
    command.make_context(command.name, rest)


@every_page
def test_every_command_line_parses(cli, file):
    for block in manual.shell_blocks(file):
        for line in block.lines:
            for arguments in invocations(line):
                parse(cli, arguments)


@pytest.mark.parametrize("example", [example for examples in main.COMMANDS.values() for example in examples])
def test_every_example_in_the_help_parses(cli, example):
    parse(cli, invocations(f"seatrial {example}")[0])


@pytest.mark.parametrize("line", ["seatrial chek", "ls | seatrial check --onyl dns", "A=b .venv/bin/seatrial up > log"])
def test_a_wrong_command_line_would_be_found(cli, line):
    (arguments,) = invocations(line)
    with pytest.raises(Exception, match=r"(?i)no such|missing"):
        parse(cli, arguments)


def unknown_words(cli, arguments):
    """A sentence may leave out what a command requires, and has placeholders, so only the names are checked."""
    command, rest = subcommand(cli, arguments)
    if command.context_settings.get("ignore_unknown_options"):
        return []
    if hasattr(command, "commands") and rest and rest[0][0].isalpha() and rest[0].islower():
        return rest[:1]
    known = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
    own = rest[: rest.index("--")] if "--" in rest else rest
    return [word for word in own if re.match(r"--?[a-zA-Z]", word) and word.partition("=")[0] not in known]


@every_page
def test_every_command_and_flag_in_a_sentence_exists(cli, file):
    spans = manual.code_spans(file)
    short = [f"seatrial {span}" for span in spans if span.partition(" -")[0] in cli.commands]  # `why --probe`
    mentioned = [arguments for span in (*spans, *short) if "seatrial " in span for arguments in invocations(span)]
    assert [arguments for arguments in mentioned if unknown_words(cli, arguments)] == []
