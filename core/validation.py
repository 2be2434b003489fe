"""Says in a user's words what is wrong with a field: its path and type, and never its value, which may be a secret."""

import re
from types import UnionType
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from seatrial.errors import path_name, suggest, type_name


def described(problem: ErrorDetails, root: type[BaseModel]) -> str:
    steps = list(problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    match problem["type"]:
        case "extra_forbidden":
            message = f"unknown setting; {suggest(str(steps[-1]), _keys_at(root, steps[:-1]))}"
        case "literal_error":
            choices = re.findall("'(.*?)'", problem["ctx"]["expected"])
            message = f"is not among the choices; {suggest(str(problem['input']), choices)}"
        case "missing":
            message = "is required"
        case "model_type" | "dict_type":
            message = f"should be a mapping, and is {type_name(problem['input'])}"
        case "string_type":
            message = f"should be a string, and is {type_name(problem['input'])}"
        case "list_type":
            message = f"should be a list, in square brackets, and is {type_name(problem['input'])}"
        case "int_type" if not str(problem["input"]).isdecimal():
            message = "should be a whole number, with no unit and no fraction"
        case "int_type":
            message = f"should be a whole number without quotes, and is {type_name(problem['input'])}"
        case "ip_v4_network":
            message = "is not an IPv4 range such as 10.244.0.0/16"
    return f"{path_name(step for step in steps if step != '[key]')}: {message}"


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
