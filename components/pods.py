"""Pieces of pod specs that several parts use."""

import hashlib
import json
from collections.abc import Mapping

from pulumi_kubernetes.apps.v1 import DaemonSetSpecArgsDict
from pulumi_kubernetes.core import v1 as core

NOBODY = 65532
LINUX = {"kubernetes.io/os": "linux"}


def selector(name: str) -> dict[str, str]:
    return {"app.kubernetes.io/name": name}


def template(
    name: str, spec: core.PodSpecArgsDict, files: Mapping[str, str] | None = None
) -> core.PodTemplateSpecArgsDict:
    """The pods read `files` when they start, so a change to them must restart the pods."""
    digest = hashlib.sha256(json.dumps(dict(files or {}), sort_keys=True).encode()).hexdigest()[:16]
    labels = {**selector(name), "sidecar.istio.io/inject": "false"}
    return {"metadata": {"labels": labels, "annotations": {"seatrial.dev/files": digest}}, "spec": spec}


def on_every_node(
    name: str, spec: core.PodSpecArgsDict, files: Mapping[str, str] | None = None
) -> DaemonSetSpecArgsDict:
    return {"selector": {"match_labels": selector(name)}, "template": template(name, spec, files)}


def own_field(variable: str, field: str) -> core.EnvVarArgsDict:
    return {"name": variable, "value_from": {"field_ref": {"field_path": f"metadata.{field}"}}}


def host_folder(name: str, path: str, kind: str = "DirectoryOrCreate") -> core.VolumeArgsDict:
    return {"name": name, "host_path": {"path": path, "type": kind}}


def unprivileged() -> core.SecurityContextArgsDict:
    return {"allow_privilege_escalation": False, "capabilities": {"drop": ["ALL"]}}


def as_nobody() -> core.PodSecurityContextArgsDict:
    return {
        "run_as_non_root": True,
        "run_as_user": NOBODY,
        "run_as_group": NOBODY,
        "seccomp_profile": {"type": "RuntimeDefault"},
    }
