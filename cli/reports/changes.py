"""The changes between two bundles, as text and as Markdown."""

from collections.abc import Iterator

from rich.text import Text

from seatrial.checks.report.changes import Change, Diff, Side, SpeedChange, State
from seatrial.checks.report.wording import counted
from seatrial.cli.reports import markdown, text
from seatrial.cli.reports.outline import one_line

TITLES: dict[State, str] = {
    "new": "New",
    "worse": "Worse",
    "mended": "Mended",
    "not_retested": "Not tested again",
    "remaining": "Still there",
}
IN_FULL = ("new", "worse")  # with their evidence and fix
Row = tuple[str, str, str]  # a name, and its value in A and in B


def lines(diff: Diff) -> Iterator[Text]:
    yield from (Text(one_line(line)) for line in _sides(diff))
    yield from (Text(one_line(f"Note: {note}"), "yellow") for note in diff.notes)
    for state, title in TITLES.items():
        if changes := diff.in_state(state):
            yield from (Text(), Text(f"{title}:", "bold"))
        for each in changes:
            if state in IN_FULL:
                yield from text.finding_lines(each.finding)
            else:
                named = f"[{each.finding.id} on {each.finding.subject}]"
                yield Text.assemble(f"  {one_line(each.finding.summary)} ", (one_line(named), "dim"))
            if each.remark:
                yield Text(f"    {one_line(each.remark)}")
    for title, rows in _tables(diff):
        yield from (Text(), Text(f"{title}:", "bold"))
        width = max(len(name) for name, _, _ in rows)
        yield from (Text(one_line(f"  {name:{width}}  {before} -> {after}")) for name, before, after in rows)
    yield Text()
    yield Text.assemble((diff.verdict.upper(), text.VERDICT_STYLES[diff.verdict]), f": {conclusion(diff)}")


def as_markdown(diff: Diff) -> str:
    escaped = markdown.escaped
    blocks = [f"## {diff.verdict.upper()}: {conclusion(diff)}"]
    blocks.append("\n".join(f"- {escaped(line)}" for line in _sides(diff)))
    blocks += [f"**Note:** {escaped(note)}" for note in diff.notes]
    for state, title in TITLES.items():
        if changes := diff.in_state(state):
            blocks.append(f"### {title}")
        for each in changes:
            remark = escaped(each.remark)
            if state in IN_FULL:
                blocks += [*markdown.finding_blocks(each.finding), remark]
            else:
                named = f"`{each.finding.id}` on {escaped(each.finding.subject)}"
                blocks.append(f"- {named}: {escaped(each.finding.summary)} {remark}".rstrip())
    for title, rows in _tables(diff):
        cells = (f"| {' | '.join(map(escaped, row))} |" for row in rows)
        blocks += [f"### {title}", "\n".join(["| | A | B |", "|---|---|---|", *cells])]
    return "\n\n".join(filter(None, blocks)) + "\n"


def conclusion(diff: Diff) -> str:
    counts = [(len(diff.in_state(state)), title.lower()) for state, title in TITLES.items()]
    total = counted(len(diff.findings), "finding")
    sentence = f"{total}: {', '.join(f'{count} {title}' for count, title in counts if count)}."
    if not diff.findings:
        sentence = "neither bundle has a finding."
    if diff.after.verdict == "inconclusive":
        sentence += " B could not test everything."
    return sentence


def _sides(diff: Diff) -> list[str]:
    def line(letter: str, side: Side) -> str:
        return f"{letter} is {side.file}, with the verdict {side.verdict}. {side.origin.sentence()}".rstrip()

    return [line("A", diff.before), line("B", diff.after)]


def _tables(diff: Diff) -> Iterator[tuple[str, list[Row]]]:
    tables = {
        "Jobs": [_row(each, absent="not examined") for each in diff.jobs],
        "Checks": [_row(each, absent="not run") for each in diff.checks],
        "Versions": [_row(each, absent="absent") for each in diff.versions],
        "Speeds": [_speed_row(each) for each in diff.speeds],
    }
    return ((title, rows) for title, rows in tables.items() if rows)


def _row(change: Change, *, absent: str) -> Row:
    return change.name, change.before or absent, change.after or absent


def _speed_row(speed: SpeedChange) -> Row:
    before, after = (
        "not measured" if each is None else f"{each:.3g} {speed.unit}" for each in (speed.before, speed.after)
    )
    if speed.before and speed.after is not None:
        after += f" ({speed.after / speed.before - 1:+.0%})"
    return speed.name, before, after
