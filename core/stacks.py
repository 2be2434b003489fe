"""Reads a stack's settings from its file, without Pulumi."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from seatrial.errors import UsageError, key_name, path_name, slip_in, suggest
from seatrial.settings import PREFIX, Settings, own_values, require_no_blank, require_some
from seatrial.settings.config import HELM_VALUES

PROJECT_FILE = "Pulumi.yaml"
MAY_BE_SECRET = re.compile(r"\w+\.(values|operatorValues)\b|mirror\.files$")
TOP_LEVEL = ("config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment")


def find_project(start: Path = Path()) -> Path | None:
    """The nearest folder with a Pulumi project, from here upwards, as Pulumi finds it."""
    here = start.absolute()
    return next((folder for folder in (here, *here.parents) if (folder / PROJECT_FILE).is_file()), None)


def require_project() -> Path:
    if project := find_project():
        return project
    raise UsageError(
        f"there is no {PROJECT_FILE} in {Path.cwd()} or above it: go to the project, or run `seatrial init`"
    )


def is_ours(project: Path) -> bool:
    return _read_mapping(project / PROJECT_FILE).get("name") == PREFIX


def names_a_backend(project: Path) -> bool:
    backend = _read_mapping(project / PROJECT_FILE).get("backend")
    return isinstance(backend, dict) and bool(backend.get("url"))


def stack_folder(project: Path) -> Path:
    return project / str(_read_mapping(project / PROJECT_FILE).get("stackConfigDir", "."))


def stack_files(project: Path) -> dict[str, Path]:
    return {path.stem.removeprefix("Pulumi."): path for path in stack_folder(project).glob("Pulumi.*.yaml")}


def load(stack: str, project: Path | None = None) -> Settings:
    project = project or require_project()
    return read(_file_of(stack, project), str(_read_mapping(project / PROJECT_FILE).get("name", PREFIX)))


def salt(stack: str) -> object:
    """What ties a stack's file to one passphrase. None if it has none yet."""
    return _read_mapping(_file_of(stack, require_project()), is_stack=True).get("encryptionsalt")


def _file_of(stack: str, project: Path) -> Path:
    files = stack_files(project)
    name = stack.rpartition("/")[2]  # Pulumi also takes organization/project/stack
    if name not in files:
        raise UsageError(f"there is no file for stack {name}; {suggest(name, files)}")
    return files[name]


def read(path: Path, project_name: str = PREFIX) -> Settings:
    values = written_values(path, project_name)
    require_some(values, str(path))
    return Settings.parse(values, str(path))


def written_values(path: Path, project_name: str) -> dict[str, Any]:
    """Our settings in a file. It refuses what Pulumi would drop or change before the program sees it."""
    document = _read_mapping(path, is_stack=True)
    for key in document:
        if key not in TOP_LEVEL:
            raise UsageError(f"{path}: unknown key {key_name(key)}; settings go under `config:`")
    config = document.get("config") or {}
    if not isinstance(config, dict):
        raise UsageError(f"{path}: `config` should be a mapping")
    values: dict[str, Any] = _plain(own_values(config, str(path), project_name), path)
    require_no_blank(values, str(path))
    return values


def _plain(value: Any, file: Path, path: str = "") -> Any:
    """Leave out the values that Pulumi has encrypted. Any other setting would seem unset here, and be published."""
    if not isinstance(value, dict):
        return value
    secret = [key for key, each in value.items() if isinstance(each, dict) and each.keys() == {"secure"}]
    for key in secret:
        if not MAY_BE_SECRET.match(f"{path}{key}"):
            raise UsageError(f"{file}: {PREFIX}:{path}{key} cannot be a secret; only Helm values and mirror.files can")
    return {key: _plain(each, file, f"{path}{key}.") for key, each in value.items() if key not in secret}


def _read_mapping(path: Path, *, is_stack: bool = False) -> dict[str, Any]:
    """The parser's own messages are never passed on, since they quote values."""
    try:
        data = path.read_bytes()
        root = YAML(typ="safe", pure=True).compose(data) if is_stack else None
        if root and (ambiguity := next(_ambiguities(root, (), set()), None)):
            node, problem = ambiguity
            raise UsageError(f"{path}, line {node.start_mark.line + 1}: {problem}")
        document = YAML(typ="safe", pure=True).load(data)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        raise UsageError(_syntax_error(path, data, error)) from None
    except ReaderError:
        raise UsageError(f"{path} is not YAML: save it as UTF-8, with no control characters") from None
    except (YAMLError, ValueError, LookupError, TypeError, RecursionError):
        raise UsageError(f"{path} is not YAML: it holds a date, a number or a tag that cannot be read") from None
    if not isinstance(document, dict | None):
        raise UsageError(f"{path} should hold a mapping")
    return document or {}


def _syntax_error(path: Path, data: bytes, error: MarkedYAMLError) -> str:
    stopped = error.problem_mark.line if error.problem_mark else 0
    lines = dict(enumerate(data.decode(errors="replace").split("\n")))
    for index in (stopped, stopped - 1):  # the parser may notice only on the next line
        if slip := slip_in(lines.get(index, "")):
            return f"{path}, line {index + 1}: {' '.join(slip)}"
    return f"{path} is not YAML at line {stopped + 1}: look at the indentation and the quotes there"


def _ambiguities(node: Node, path: tuple[str | int, ...], seen: set[int]) -> Iterator[tuple[Node, str]]:
    if id(node) in seen:  # through an alias
        return
    seen.add(id(node))
    if isinstance(node, MappingNode):
        names = set()
        for key, child in node.value:
            place = (*path, key.value if isinstance(key, ScalarNode) else "?")
            if place[-1] in names:
                yield key, f"found duplicate key {path_name(place).removeprefix('config.')}; join the two"
            names.add(place[-1])
            yield from _ambiguities(child, place, seen)
    elif isinstance(node, SequenceNode):
        for index, child in enumerate(node.value):
            yield from _ambiguities(child, (*path, index), seen)
    elif str(node.tag).endswith(":int") and re.fullmatch(r"0\d+", node.value) and _is_read_by_us(path):
        yield node, f"{path_name(path[1:])}: begins with a zero, so Pulumi may read it as octal; drop that, or quote it"


def _is_read_by_us(path: tuple[str | int, ...]) -> bool:
    is_ours = len(path) > 1 and str(path[1]).rpartition(":")[0] in ("", PREFIX)
    return is_ours and not any(step in HELM_VALUES for step in path)
