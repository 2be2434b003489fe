"""Rules on a file's form: whether it can be read, and whether a job's fields fit its kind.

A message gives a field's path and type. Its value may be a secret, so neither a message nor a snippet repeats it.
"""

import json
from collections.abc import Iterator, Sequence

from seatrial import devices, workloads
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.files import FILES, kinds
from seatrial.checks.files.files import UnreadableFile
from seatrial.checks.files.shapes import WORDS, Mismatch
from seatrial.checks.report.results import UNREADABLE
from seatrial.checks.report.wording import listed
from seatrial.checks.spec.spec import PLACEHOLDER, SPEC, Manifest
from seatrial.errors import key_name, path_name, suggest, type_name

FILL_IN = "Fill in the placeholder, or lint what the template renders."


class WrittenJob(Manifest):
    """A job as its file has it, where any field may have any type."""

    def __init__(self, body: workloads.Object, mismatches: Sequence[Mismatch] = ()) -> None:
        metadata = body.get("metadata")
        name = _text(metadata, "name") or _text(metadata, "generateName")
        kind = workloads.kind_of(body)
        word = kind.word if kind else (_text(body, "kind") or "job").lower()
        super().__init__(f"{word}/{name}")
        self.body, self.mismatches = body, mismatches

    def mismatches_of(self, how: str) -> list[Mismatch]:
        return [each for each in self.mismatches if each.how == how]


def _text(holder: object, key: str) -> str:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, str) else ""


@rule(UNREADABLE, FILES, owner="job")
def unreadable(file: UnreadableFile) -> Iterator[Claim]:
    """A file is no valid YAML or JSON, has a duplicate key, is an unrendered template, or is beyond a limit."""
    yield Claim(
        subject=f"file/{file.name}",
        summary=file.error.summary,
        evidence=[f"on line {file.error.line}"],
        fix=file.error.fix,
        confidence="certain",
        file=file.name,
        line=file.error.line,
    )


@rule("job.unknown-version", SPEC, owner="job")
def unknown_version(job: WrittenJob) -> Iterator[Claim]:
    """A job has an apiVersion that today's operators no longer serve, or its kind is misspelt."""
    body = job.body
    meant = kinds.meant(body)
    versions = [kind.api_version for kind in meant]
    is_served = body.get("apiVersion") in versions
    if missing := [key for key in ("kind", "apiVersion") if not isinstance(body.get(key), str)]:
        summary = f"The job has no {' and no '.join(missing)}."
    else:
        summary = f"No current operator serves {key_name(body['kind'])} in {key_name(body['apiVersion'])}."
    is_outdated = not is_served and "apiVersion" not in missing
    yield job.claim(
        ("kind",) if is_served else ("apiVersion",),
        summary=summary,
        evidence=[f"{meant[0].kind} is served in {listed(versions)}"],
        fix="Write this, and lint again, since fields have moved between versions:" if is_outdated else "Write:",
        snippet=f"apiVersion: {body['apiVersion'] if is_served else versions[-1]}\nkind: {meant[-1].kind}",
        confidence="certain",
    )


def _name(path: workloads.Path) -> str:
    return path_name(path[-2:] if isinstance(path[-1], int) else path[-1:])


def _place(path: workloads.Path) -> str:
    return path_name(path) or "the top level"


@rule("job.unknown-field", SPEC, owner="job")
def unknown_field(job: WrittenJob) -> Iterator[Claim]:
    """A job has a field that its kind does not know there. kubectl refuses the job; other clients drop the field."""
    for each in job.mismatches_of("unknown"):
        name, evidence = _name(each.path), f"it is under {_place(each.path[:-1])}"
        if each.belongs is not None:
            yield job.claim(
                each.path,
                summary=f"{name} is in the wrong place.",
                evidence=[evidence],
                fix=f"Move it under {_place(each.belongs)}.",
                confidence="certain",
            )
        elif each.wanted:
            yield job.claim(
                each.path,
                summary=f"There is no field {name} here.",
                evidence=[evidence],
                fix=f"Rename it to `{each.wanted}:`.",
                confidence="certain",
            )
        elif each.value is None:  # as the b of {value: a,b}, which is a part of a value
            fix = "Look for a missing space after a colon, or a comma in a value without quotes."
            yield job.claim(
                each.path,
                summary="An unknown key with no value stands here.",
                evidence=[evidence],
                fix=fix,
                confidence="certain",
            )
        else:
            yield job.claim(
                each.path,
                summary=f"There is no field {name} here.",
                evidence=[evidence],
                fix="Remove it.",
                confidence="certain",
            )


@rule("job.wrong-type", SPEC, owner="job")
def wrong_type(job: WrittenJob) -> Iterator[Claim]:
    """A field has the wrong type, as when `false` or a number stands without quotes in a label or a variable."""
    for each in job.mismatches_of("type"):
        found = type_name(each.value)
        summary = f"{_name(each.path)} must be {_in_words(each.wanted)}, and is {found}."
        fix, snippet = _how_to_fix(each), ""
        if isinstance(each.value, bool) and each.path[-2:-1] in (("labels",), ("annotations",)):
            fix, snippet = "Put it in quotes:", _quoted_boolean(str(each.path[-1]), each.value)
        yield job.claim(
            each.path,
            summary=summary,
            evidence=[f"{path_name(each.path)} is {found}"],
            fix=fix,
            snippet=snippet,
            confidence="certain",
        )


def _quoted_boolean(key: str, value: bool) -> str:
    return f'{key if "/" in key else json.dumps(key)}: "{json.dumps(value)}"'  # a bare `on` would be no string


def _in_words(type: str) -> str:
    if type in WORDS:
        return f"{'an' if type[0] == 'i' else 'a'} {type}"
    if type[0] == "[":
        return "a list"
    return "a string" if "|" in type else "a mapping"


def _how_to_fix(mismatch: Mismatch) -> str:
    value, type, path = mismatch.value, mismatch.wanted, mismatch.path
    if path[-1] in ("command", "args") and isinstance(value, str):
        return "Make it a list with one item for each word. A shell's line needs three items: sh, -c, and the line."
    if "env" in path[-2:] and isinstance(value, dict | str):
        return "Write each variable as an item of a list, with the keys `name` and `value`."
    if isinstance(value, str) and PLACEHOLDER.search(value):
        return FILL_IN
    if isinstance(value, float) and devices.is_accelerator(str(path[-1])):
        return "Write a whole number, with no point. A pod gets only whole devices."
    if isinstance(value, bool | int | float) and str in WORDS.get(type, ()):
        return "Put it in quotes."
    if (type == "boolean" and value in ("true", "false")) or (type == "integer" and str(value).isdecimal()):
        return "Take the quotes off."
    if type[0] == "[" and value is not None:
        return "Make it a list, with a dash before each item."
    return "Correct its indentation, or a missing or stray dash."


@rule("job.bad-value", SPEC, owner="job")
def bad_value(job: WrittenJob) -> Iterator[Claim]:
    """A field has a value that is not among its choices, or an amount that Kubernetes cannot read."""
    for each in job.mismatches_of("value"):
        if each.wanted == "quantity":
            problem, fix = "no amount that Kubernetes can read", _sample_amounts(str(each.path[-1]))
        else:
            choices = filter(None, each.wanted.split("|"))
            problem, fix = "not among its choices", f"Correct it: {suggest(str(each.value)[:100], choices)}"
        if PLACEHOLDER.search(str(each.value)):
            fix = FILL_IN
        yield job.claim(
            each.path,
            summary=f"{_name(each.path)} is {problem}.",
            evidence=[f"at {path_name(each.path)}"],
            fix=fix,
            confidence="certain",
        )


def _sample_amounts(resource: str) -> str:
    if resource == "cpu":
        return "Write a number of CPUs, such as 2, or of thousandths, such as 500m."
    if devices.is_accelerator(resource):
        return "Write a whole number, such as 2."
    return "Write an amount such as 512Mi, 16Gi or 16G. No unit ends in B."


@rule("job.missing-field", SPEC, owner="job")
def missing_field(job: WrittenJob) -> Iterator[Claim]:
    """A job lacks a field that its kind requires."""
    moved = [(*each.belongs, each.path[-1]) for each in job.mismatches if each.belongs is not None]
    for each in job.mismatches_of("missing"):
        if each.path not in moved:
            fix = f"Add it under {_place(each.path[:-1])}, as {_in_words(each.wanted)}."
            yield job.claim(
                each.path,
                summary=f"{each.path[-1]} is missing.",
                evidence=[f"at {path_name(each.path)}"],
                fix=fix,
                confidence="certain",
            )
