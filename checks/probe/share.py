"""Leaves a file on a shared volume, or looks for those of other pods."""

from pathlib import Path
from typing import Any

from .attempts import all_at_once, insist


def run(plan: dict[str, Any]) -> list[str]:
    folder = Path(plan["folder"])

    def attempt(target: dict[str, str]) -> str:
        file = folder / target["name"]
        try:
            if target["verb"] == "write":
                file.write_text(target["name"])
            list(folder.iterdir())  # makes an NFS client look again
            return "ok" if file.read_text() == target["name"] else "wrong content"
        except OSError as error:
            return str(error.strerror).lower()

    def patience(outcome: str) -> float:
        return float(plan["seconds"]) if outcome.startswith(("no such file", "wrong")) else 0

    return all_at_once(lambda target: insist(lambda: attempt(target), patience), plan["targets"])
