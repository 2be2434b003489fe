"""Rules on a file's form: whether it can be read, and whether a job's fields fit its kind."""

import json
from collections.abc import Iterator
from typing import Any

from seatrial import jobs
from seatrial.checks.lint.parsing import Unreadable
from seatrial.checks.lint.shapes import WORDS, Mismatch
from seatrial.checks.results import UNREADABLE
from seatrial.checks.rule import Claim, rule
from seatrial.checks.specs.spec import PLACEHOLDER, SPEC, at
from seatrial.checks.wording import dotted, listed
from seatrial.errors import suggest

FILES = "job.files"
TYPE_NAMES = {dict: "a mapping", list: "a list", str: "a string", bool: "a boolean", int: "a number", float: "a number"}


@rule(UNREADABLE, FILES, owner="job")
def unreadable(error: Unreadable) -> Iterator[Claim]:
    """A file is no valid YAML or JSON, has a duplicate key, is an unrendered template, or is beyond a limit."""
    yield Claim("", error.summary, [f"on line {error.line}"], error.fix, line=error.line)


def namesakes(body: jobs.Object) -> list[jobs.JobKind]:
    """The kinds that it may mean. Other projects use the same names in API groups of their own."""
    group, slash, _ = str(body.get("apiVersion") or "").partition("/")
    alike = (kind for kind in jobs.KINDS if kind.kind.lower() == str(body.get("kind")).lower().removesuffix("s"))
    return [kind for kind in alike if not slash or group in (kind.group, "kubeflow.org")]


@rule("job.unknown-version", SPEC, owner="job")
def unknown_version(body: jobs.Object) -> Iterator[Claim]:
    """A job has an apiVersion that today's operators no longer serve, or its kind is misspelt."""
    kinds = namesakes(body)
    yield at(
        ("kind",) if body.get("apiVersion") in [kind.api_version for kind in kinds] else ("apiVersion",),
        f"No current operator serves {body['kind']} in {body.get('apiVersion') or 'no apiVersion'}.",
        "Write this, and lint again, since fields have moved between versions:",
        f"{kinds[0].kind} is served in {listed(kind.api_version for kind in kinds)}",
        snippet=f"apiVersion: {kinds[-1].api_version}\nkind: {kinds[-1].kind}",
    )


def _of(mismatches: list[Mismatch], how: str) -> Iterator[Mismatch]:
    return (each for each in mismatches if each.how == how)


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:80]


def _name(path: jobs.Path) -> str:
    return dotted(path[-2:] if isinstance(path[-1], int) else path[-1:])


@rule("job.unknown-field", SPEC, owner="job")
def unknown_field(mismatches: list[Mismatch]) -> Iterator[Claim]:
    """A job has a field that its kind does not know there. kubectl refuses the job; other clients drop the field."""
    for each in _of(mismatches, "unknown"):
        name, place = each.path[-1], dotted(each.path[:-1]) or "the top level"
        if each.belongs is not None:
            home = dotted(each.belongs) or "the top level"
            yield at(each.path, f"{name} is in the wrong place.", f"Move it under {home}.", f"it is under {place}")
        else:
            fix, snippet = ("Rename it:", f"{each.wanted}:") if each.wanted else ("Remove it.", "")
            yield at(each.path, f"There is no field {name} here.", fix, f"it is under {place}", snippet=snippet)


@rule("job.wrong-type", SPEC, owner="job")
def wrong_type(mismatches: list[Mismatch]) -> Iterator[Claim]:
    """A field has the wrong type, as when `false` or a number stands without quotes in a label or a variable."""
    for each in _of(mismatches, "type"):
        name, value = _name(each.path), each.value
        summary = f"{name} must be {_in_words(each.wanted)}, and is {TYPE_NAMES.get(type(value), 'empty')}."
        fix, mended = _mended(value, each.wanted)
        snippet = mended and (f"- {mended}" if isinstance(each.path[-1], int) else f"{name}: {mended}")
        yield at(each.path, summary, fix, f"{dotted(each.path)} is {_shown(value)}", snippet=snippet)


def _in_words(type: str) -> str:
    if type in WORDS:
        return f"{'an' if type[0] == 'i' else 'a'} {type}"
    return "a list" if type[0] == "[" else "a string" if "|" in type else "a mapping"


def _mended(value: Any, type: str) -> tuple[str, str]:
    if isinstance(value, str) and PLACEHOLDER.search(value):
        return "Fill in the placeholder, or lint what the template renders.", ""
    if isinstance(value, bool | int | float) and str in WORDS.get(type, ()):
        return "Put it in quotes:", f'"{json.dumps(value)}"'
    if (type == "boolean" and value in ("true", "false")) or (type == "integer" and str(value).isdecimal()):
        return "Take the quotes off:", value
    if type[0] == "[" and value is not None:
        return "Make it a list:", f"[{json.dumps(value, ensure_ascii=False)}]"
    return "Look at its indentation, and at a missing or stray dash.", ""


@rule("job.bad-value", SPEC, owner="job")
def bad_value(mismatches: list[Mismatch]) -> Iterator[Claim]:
    """A field has a value that is not among its choices, or an amount that Kubernetes cannot read."""
    for each in _of(mismatches, "value"):
        fix = f"Correct it: {suggest(str(each.value)[:100], filter(None, each.wanted.split('|')))}"
        if PLACEHOLDER.search(str(each.value)):
            fix = _mended(each.value, each.wanted)[0]
        elif each.wanted == "quantity":
            fix = "Write an amount such as 2, 500m or 16Gi."
        yield at(each.path, f"{_name(each.path)} cannot be {_shown(each.value)}.", fix)


@rule("job.missing-field", SPEC, owner="job")
def missing_field(mismatches: list[Mismatch]) -> Iterator[Claim]:
    """A job lacks a field that its kind requires."""
    moved = [(*each.belongs, each.path[-1]) for each in mismatches if each.belongs is not None]
    for each in _of(mismatches, "missing"):
        if each.path not in moved:
            place = dotted(each.path[:-1]) or "the top level"
            yield at(
                each.path, f"{each.path[-1]} is missing.", f"Add it under {place}:", snippet=f"{each.path[-1]}: ..."
            )
