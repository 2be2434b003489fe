"""`seatrial explain`."""

import inspect
import shutil
from collections.abc import Iterator
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated, Any

import typer

from seatrial.cli.help_pages import all_pages, section
from seatrial.cli.terminal import show
from seatrial.errors import UsageError

if TYPE_CHECKING:
    from seatrial.checks.engine.rule import Rule

OWNERS = {"platform": "whoever runs the platform", "job": "the job's author"}
MOST_COLUMNS = 100
MOST_SUGGESTIONS = 3


def explain(
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The id of a check or a finding. Without it, list them all.")
    ] = None,
) -> None:
    """Explain a finding or a check. For a finding: what it means, and how to confirm and mend it."""
    from seatrial.checks.engine.table import all_checks
    from seatrial.checks.jobs.stages import STAGES

    rules = commands_by_rule()
    statements = {name: check.statement for name, check in all_checks().items()}
    statements |= {stage.id: stage.statement for stage in STAGES}
    meanings = {rule.id: " ".join(rule.explanation.partition("\n\n")[0].split()) for rule in rules}
    if id is None:
        show(_table("Checks", statements) + "\n\n" + _table("Findings", meanings))
        return
    id = id.strip(" []`").lower()  # as it is copied from a report
    paragraphs = []
    if id in statements:
        paragraphs.append(f"{id} checks that {statements[id]}.")
        if check := all_checks().get(id):
            paragraphs.append(inspect.getdoc(check.observe) or "")
            if check.needs:
                paragraphs.append(f"It is blocked if one of these fails: {', '.join(check.needs)}.")
        paragraphs.append(_table("It can raise", {rule.id: meanings[rule.id] for rule in rules if id in rule.checks}))
    for rule, commands in rules.items():
        if rule.id == id:
            paragraphs += [*_page(rule), f"Raised by {commands}."]
            paragraphs.append(
                _table("Its checks", {name: statements[name] for name in rule.checks if name in statements})
            )
    if not paragraphs:
        paragraphs = _with_prefix(id, statements, meanings)
    show("\n\n".join(filter(None, paragraphs)))


def commands_by_rule() -> "dict[Rule[Any], str]":
    """Every rule, with the commands that raise it."""
    from seatrial.checks.engine.table import all_rules
    from seatrial.checks.files.offline import FILE_RULES
    from seatrial.checks.jobs.stages import JOB_RULES
    from seatrial.checks.preflight.rules import INSTALL_RULES
    from seatrial.checks.spec import SPEC_RULES
    from seatrial.checks.watch.nodes import WATCH_RULES

    return {
        **dict.fromkeys(all_rules(), "`seatrial check`"),
        **dict.fromkeys(INSTALL_RULES, "`seatrial preview` and `seatrial up`"),
        **dict.fromkeys([*FILE_RULES, *SPEC_RULES, *JOB_RULES], "`seatrial why` or `seatrial lint`"),
        **dict.fromkeys(WATCH_RULES, "`seatrial watch`"),
    }


def _page(rule: "Rule[Any]") -> Iterator[str]:
    width = min(shutil.get_terminal_size((MOST_COLUMNS, 0)).columns, MOST_COLUMNS)
    page = all_pages().get(rule.id)
    yield f"{rule.id} is a finding, usually for {OWNERS[rule.owner]}."
    yield section("What it means", rule.explanation, page.means if page else "", width=width)
    if page:
        yield section("How to confirm it", page.confirm, width=width)
        yield section("How to mend it", page.mend, width=width)


def _with_prefix(word: str, statements: dict[str, str], meanings: dict[str, str]) -> list[str]:
    """Those with this prefix, as --only takes it. Any other word is a typo."""
    known = sorted({*statements, *meanings})
    if own := {id for id in known if id.partition(".")[0] == word.removesuffix(".")}:
        tables = {"Checks": statements, "Findings": meanings}
        return [_table(title, {id: text for id, text in rows.items() if id in own}) for title, rows in tables.items()]
    without_prefix = [id for id in known if id.partition(".")[2] == word.rpartition(".")[2]]
    near = get_close_matches(word, known, n=1, cutoff=0.7) or [id for id in known if word and word in id]
    suggested = (without_prefix or near)[:MOST_SUGGESTIONS]
    hint = f"did you mean {' or '.join(suggested)}?" if suggested else "`seatrial explain` lists them"
    raise UsageError(f"there is no check or finding {word}; {hint}")


def _table(title: str, rows: dict[str, str]) -> str:
    width = max(map(len, rows), default=0)
    return "\n".join([f"{title}:", *(f"  {id:{width}}  {text}" for id, text in rows.items())]) if rows else ""
