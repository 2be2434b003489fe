"""Which checks run, and which of them must not be skipped."""

from collections.abc import Iterable
from dataclasses import dataclass

from seatrial.checks.engine.table import SMOKE, all_checks
from seatrial.errors import UsageError, suggest


@dataclass(frozen=True)
class Selection:
    run: list[str]
    left_out: list[str]  # and reported as skipped
    skipped: list[str]  # by --skip
    required: list[str]
    must_train: bool


def select(only: Iterable[str], skip: Iterable[str], require: Iterable[str]) -> Selection:
    chosen, skipped, required = _matching(only), _matching(skip), _matching(require)
    run = [check for check in chosen or all_checks() if check not in skipped]
    if not run:
        raise UsageError("--only and --skip leave no check to run")
    left_out = [
        check for check in all_checks() if check not in run and (check in required or check in (chosen or all_checks()))
    ]
    return Selection(run, left_out, skipped, required, must_train=not chosen and SMOKE in run)


def _matching(given: Iterable[str]) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    prefixes = tuple(prefix.strip() for text in texts for prefix in text.split(",") if prefix.strip())
    for prefix in prefixes:
        if not any(check.startswith(prefix) for check in all_checks()):
            known = {*all_checks(), *(check.partition(".")[0] for check in all_checks())}
            raise UsageError(f"no check begins with {prefix}; {suggest(prefix, known)}")
    return [check for check in all_checks() if check.startswith(prefixes)]
