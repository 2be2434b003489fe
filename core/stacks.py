"""Reads a stack's settings from its file, without Pulumi."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from seatrial.errors import UsageError, suggest
from seatrial.settings import PREFIX, Settings, own_values

PROJECT_FILE = "Pulumi.yaml"
MAY_BE_SECRET = re.compile(r"\w+\.(values|operatorValues)\b|mirror\.files$")


def find_project() -> Path | None:
    """The nearest folder with a Pulumi project, from here upwards, as Pulumi finds it."""
    here = Path.cwd()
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
    files = stack_files(project or require_project())
    name = stack.rpartition("/")[2]  # Pulumi also takes organization/project/stack
    if name not in files:
        raise UsageError(f"there is no file for stack {name}; {suggest(name, files)}")
    return read(files[name])


def read(path: Path) -> Settings:
    document = _read_mapping(path)
    for key in document.keys() - {"config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment"}:
        raise UsageError(f"{path}: unknown key {key}; settings go under `config:`")
    config = document.get("config") or {}
    if not isinstance(config, dict):
        raise UsageError(f"{path}: `config` should be a mapping")
    return Settings.parse(_plain(own_values(config), path), str(path))


def _plain(value: Any, file: Path, path: str = "") -> Any:
    """Leave out the values that Pulumi has encrypted. Any other setting would seem unset here, and be published."""
    if not isinstance(value, dict):
        return value
    secret = [key for key, each in value.items() if isinstance(each, dict) and each.keys() == {"secure"}]
    for key in (key for key in secret if not MAY_BE_SECRET.match(f"{path}{key}")):
        raise UsageError(f"{file}: {PREFIX}:{path}{key} cannot be a secret; only Helm values and mirror.files can")
    return {key: _plain(each, file, f"{path}{key}.") for key, each in value.items() if key not in secret}


def _read_mapping(path: Path) -> dict[str, Any]:
    try:
        document = YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: {error.problem}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not YAML: {str(error).splitlines()[0]}") from None
    if not isinstance(document, dict | None):
        raise UsageError(f"{path} should hold a mapping")
    return document or {}
