"""A chained CNI plugin that captures pods as Istio's ambient mode does. Run as a file: standard library only.

There is no ztunnel behind it, so a captured pod's connections straight to another pod go unanswered.
"""

import json
import os
import subprocess
import sys
from typing import Any

MODE = "istio.io/dataplane-mode"
MARK = "ambient.istio.io/redirection=enabled"


def is_captured(pod: dict[str, Any], namespace: dict[str, Any]) -> bool:
    if any(each["name"] == "istio-proxy" for each in pod["spec"]["containers"] + pod["spec"].get("initContainers", [])):
        return False
    own, inherited = (each["metadata"].get("labels", {}).get(MODE) for each in (pod, namespace))
    return own != "none" and "ambient" in (own, inherited)


def _run(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=30).stdout


def main() -> None:
    config = json.load(sys.stdin)
    if os.environ["CNI_COMMAND"] != "ADD":
        return
    given = dict(pair.split("=", 1) for pair in os.environ["CNI_ARGS"].split(";"))
    pod, namespace = f"pod/{given['K8S_POD_NAME']}", given["K8S_POD_NAMESPACE"]
    kubectl = [*config["kubectl"], f"--namespace={namespace}"]
    if is_captured(*json.loads(_run(*kubectl, "get", pod, f"namespace/{namespace}", "-o", "json"))["items"]):
        # By where it was first sent, so that Services still work; and only new connections.
        capture = f"-A OUTPUT ! -o lo -p tcp --syn -d {config['podRange']} -j DROP"
        _run("nsenter", f"--net={os.environ['CNI_NETNS']}", "iptables", *capture.split())
        _run(*kubectl, "annotate", "--overwrite", "--field-manager=install-cni", pod, MARK)
    json.dump(config["prevResult"], sys.stdout)


if __name__ == "__main__":
    main()
