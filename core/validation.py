"""Says in a user's words what pydantic found wrong."""

import re
from types import UnionType
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from seatrial.errors import suggest


def described(problem: ErrorDetails, root: type[BaseModel]) -> str:
    steps = list(problem["loc"])
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)[1:].removesuffix(".[key]")
    message = problem["msg"].removeprefix("Value error, ")
    match problem["type"]:
        case "extra_forbidden":
            message = f"unknown setting; {suggest(str(steps[-1]), _keys_at(root, steps[:-1]))}"
        case "literal_error":
            choices = re.findall("'(.*?)'", problem["ctx"]["expected"])
            message = f"{problem['input']!r} is not allowed; {suggest(str(problem['input']), choices)}"
        case "missing":
            message = "is required"
        case "model_type" | "dict_type":
            message = f"should be a mapping, not {problem['input']!r}"
        case "ip_v4_network":
            message = f"{problem['input']!r} is not an IPv4 range such as 10.244.0.0/16"
    return f"{path}: {message}"


def _keys_at(root: type[BaseModel], path: list[str | int]) -> list[str]:
    section: Any = root
    for step in path:
        if get_origin(section) in (list, dict):
            section = get_args(section)[-1]
        else:
            section = next(f.annotation for f in section.model_fields.values() if f.alias == step)
        if get_origin(section) is UnionType:  # an optional section
            section = get_args(section)[0]
    return [field.alias for field in section.model_fields.values()]
