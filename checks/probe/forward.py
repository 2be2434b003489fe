"""Asks this pod's name server for names that do not exist, to see whether whoever it forwards them to replies."""

from typing import Any

from . import query
from .attempts import in_parallel, outcome_of, retry
from .resolve import settings


def run(plan: dict[str, Any]) -> list[str]:
    server = plan.get("server") or settings()[0][0]

    def attempt(name: str) -> str:
        try:
            query.ask(server, plan.get("port", 53), "UDP", name, query.A)
        except query.NoRecord as answer:
            return str(answer) if str(answer) == query.SERVER_FAILURE else "ok"
        except OSError as error:
            return outcome_of(error)
        return "ok"

    return in_parallel(
        lambda target: retry(lambda: attempt(target["name"]), lambda _: plan["seconds"]), plan["targets"]
    )
