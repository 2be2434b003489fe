"""Makes the lab's cgroups while it can still see the host's processes, then starts the supervisor."""

import json
import os
import sys
from pathlib import Path

from seatrial.lab.inside import cgroups


def main(folder: Path, cgroup: str, listener: str) -> None:
    parents = cgroups.hierarchies()
    # Recorded first, so that `down` finds them even if this fails half way.
    (folder / "cgroups.json").write_text(json.dumps([[p.controllers, str(p.own / cgroup)] for p in parents]))
    for parent in parents:
        cgroups.make(parent, cgroup)
    namespaces = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"]
    supervisor = [sys.executable, "-I", "-m", "seatrial.lab.inside.supervisor", str(folder), listener]
    os.execvp("unshare", [*namespaces, *supervisor])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
