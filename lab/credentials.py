"""Certificates and kubeconfigs: one identity for each component, as kubeadm would make them."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path

from seatrial.certificates import Authority
from seatrial.lab.state import CONTEXT


class Issuer:
    def __init__(self, name: str, folder: Path) -> None:
        self._authority = Authority.create(name)
        self.ca = folder / f"{name}-ca.crt"
        self.ca.write_text(self._authority.certificate)

    def files(self, stem: Path, name: str, *, group: str = "", hosts: Sequence[str] = ()) -> tuple[Path, Path]:
        """A certificate and its key."""
        pair = self._authority.issue(name, group=group, hosts=hosts)
        return _private(stem.with_suffix(".crt"), pair.certificate), _private(stem.with_suffix(".key"), pair.key)

    def kubeconfig(self, path: Path, server: str, name: str, group: str = "") -> Path:
        pair = self._authority.issue(name, group=group)
        cluster = {"server": server, "certificate-authority-data": _encoded(self._authority.certificate)}
        user = {"client-certificate-data": _encoded(pair.certificate), "client-key-data": _encoded(pair.key)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT,
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": CONTEXT, "user": user}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        }
        return _private(path, json.dumps(config, indent=1))


def _private(path: Path, text: str) -> Path:
    path.touch(mode=0o600)
    path.write_text(text)
    return path


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
