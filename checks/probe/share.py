"""Writes a file to a shared volume, or reads the files of other pods."""

from pathlib import Path
from typing import Any

from .attempts import in_parallel, retry


def run(plan: dict[str, Any]) -> list[str]:
    folder = Path(plan["folder"])

    def attempt(target: dict[str, str]) -> str:
        file = folder / target["name"]
        try:
            if target["verb"] == "write":
                file.write_text(target["name"])
            list(folder.iterdir())  # makes an NFS client refresh its cache
            return "ok" if file.read_text() == target["name"] else "wrong content"
        except PermissionError:
            status = folder.stat()
            return f"permission denied: its folder is {status.st_uid}:{status.st_gid}, mode {status.st_mode & 0o777:o}"
        except OSError as error:
            return str(error.strerror).lower()

    def seconds_for(outcome: str) -> float:
        return float(plan["seconds"]) if outcome.startswith(("no such file", "wrong")) else 0

    return in_parallel(lambda target: retry(lambda: attempt(target), seconds_for), plan["targets"])
