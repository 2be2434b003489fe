"""The lab's first process. It holds the network between the nodes, and when it ends the whole lab does.

Its network namespace has no link to the host's. The one way in is a listening socket that it inherits.
"""

import asyncio
import json
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from seatrial.lab.inside import cgroups, manifests, relay
from seatrial.lab.inside.mounts import mount
from seatrial.processes import record_self


def main(folder: Path, listener: socket.socket) -> None:
    record_self(folder / "supervisor.pid")
    fabric = json.loads((folder / "fabric.json").read_text())
    mount("-t", "tmpfs", "tmpfs", "/run")
    # The unpacked packages fill the gaps in the host's /usr, so they find their libraries and plugins.
    mount("-t", "overlay", "overlay", "-o", f"ro,lowerdir=/usr:{fabric['packages']}/usr", "/usr")
    _ip(f"link add fabric type bridge\naddress add {fabric['gateway']}/{fabric['prefix']} dev fabric")
    _ip("link set fabric up\nlink set lo up")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("0")
    made = json.loads((folder / "cgroups.json").read_text())
    parents = [cgroups.Hierarchy(controllers, Path(own)) for controllers, own in made]
    for index, node in enumerate(fabric["nodes"]):
        _connect(f"node{index}", node, fabric)
        _boot(node, [cgroups.make(parent, node["name"]) for parent in parents])
    manifests.serve(fabric["gateway"], **fabric["registry"])
    asyncio.run(relay.serve(listener, *fabric["api"]))


def _ip(commands: str, *options: str) -> None:
    subprocess.run(["ip", *options, "-batch", "-"], input=commands + "\n", text=True, check=True, timeout=30)


def _connect(link: str, node: dict[str, Any], fabric: dict[str, Any]) -> None:
    name = node["name"]
    _ip(f"netns add {name}\nlink add {link} type veth peer name eth0 netns {name}\nlink set {link} master fabric up")
    _ip(
        f"address add {node['address']}/{fabric['prefix']} dev eth0\nlink set eth0 up\nlink set lo up\n"
        f"route add default via {fabric['gateway']}",
        *("-netns", name),
    )


def _boot(node: dict[str, Any], own: list[cgroups.Hierarchy]) -> None:
    namespaces = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]
    init = [sys.executable, "-I", "-m", "seatrial.lab.inside.node", node["folder"]]
    network = ["nsenter", f"--net=/run/netns/{node['name']}"]
    subprocess.Popen([*network, *namespaces, *cgroups.entering(own), *init])


if __name__ == "__main__":
    main(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
