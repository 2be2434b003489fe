"""The errors in a Go program's log, as klog, zap, logrus, the flag parsers and a panic write them."""

import re
from dataclasses import dataclass, replace

from seatrial.checks.jobs.failure import SHUTDOWN_SECONDS
from seatrial.checks.jobs.records import Log

FATAL = re.compile(
    r"^F\d{4} |^FATA\[|^(panic|fatal error|Error): |\[FATAL\]|level\W{1,4}(fatal|panic)|\t(?i:fatal|panic)\t"
    r"|flag provided but not defined|unknown (shorthand )?flag|invalid (value|argument) .* flag|flag needs an argument"
    r"|Error during parsing|^plugin/\w+: "
)
ERROR = re.compile(
    r"^E\d{4} |^ERRO\[|\[ERROR\]|level\W{1,4}error|\t(?i:error)\t|^ERROR\b"
    r"|is forbidden: User|[Ff]ailed to (list|watch) "
)
# A sound part logs these: a lost race, a caller that hung up, a name that an upstream did not answer, its own end.
HARMLESS = re.compile(
    r"object has been modified|already exists|TLS handshake error|plugin/errors|context canceled|stop sequence"
    r"|Server rejected event|because it is being terminated"
)
PREFIX = re.compile(r"^[IWEF]\d{4} [^\]]*\] |^[^\t]*\t(?i:error|fatal|panic)\t|^(ERRO|FATA)\[[^\]]*\] ")
FIELD = re.compile(r'\b(msg|message|err|error)"?[=:] ?"((?:\\.|[^"\\])*)')
FIRST_FIELD = re.compile(r'\s\{"| "?\w+"?="')
ALIKE = re.compile(r"[\w-]*\d[\w-]*")
LAST_SECONDS = 5  # an ordinary error that is older than this when the program exits did not end it


@dataclass(frozen=True, kw_only=True)
class GoError:
    line: str  # the latest, as it was written
    text: str
    at: float
    count: int = 1
    is_fatal: bool = False


def errors_in(log: Log, *, exited_at: float | None = None) -> list[GoError]:
    """The latest first. `exited_at` is for a program that ended itself with an error."""
    by_form: dict[str, GoError] = {}
    for at, line in log:
        if FATAL.search(line) or (ERROR.search(line) and not HARMLESS.search(line)):
            text = message_of(line)
            earlier = by_form.pop(ALIKE.sub("", text), None)
            by_form[ALIKE.sub("", text)] = GoError(
                line=line, text=text, at=at, count=earlier.count + 1 if earlier else 1
            )
    errors = list(reversed(by_form.values()))
    if exited_at is None:
        return errors
    declared = [each for each in errors if FATAL.search(each.line) and exited_at - each.at < SHUTDOWN_SECONDS]
    last = [each for each in errors if exited_at - each.at < LAST_SECONDS]
    fatal = next(iter(declared or last), None)
    return [replace(each, is_fatal=each is fatal) for each in errors]


def message_of(line: str) -> str:
    """Without its time, its level and its other fields."""
    fields = dict(reversed(FIELD.findall(line)))
    error = fields.get("error") or fields.get("err")
    message = fields.get("msg") or fields.get("message") or PREFIX.sub("", line)
    if error:
        message = FIRST_FIELD.split(message)[0].strip('"') + f": {error}"
    return " ".join(re.sub(r"\\+[nt]", " ", message).replace("\\", "").split())
