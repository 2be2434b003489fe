"""Pushes a small image to the lab's registry, as a user with a port-forward would."""

import base64
import hashlib
import io
import json
import re
import subprocess
import tarfile
from contextlib import contextmanager

import requests

from seatrial.lab.build import layers
from tests.lab.support import get, output_of, pod
from tests.support import SEATRIAL

OCI = "application/vnd.oci.image"


def facts():
    return json.loads(get("configmap", "seatrial-facts", "-n", "kube-public")["data"]["facts.json"])["registry"]


@contextmanager
def client(folder):
    """A session with the published authority and the team's secret, and the address to use it on."""
    forward = [SEATRIAL, "lab", "kubectl", "-n", "seatrial-registry", "port-forward", "--address=127.0.0.1"]
    config = base64.b64decode(get("secret", "seatrial-registry", "-n", "team-a")["data"][".dockerconfigjson"])
    (folder / "ca.crt").write_text(facts()["ca"])
    with subprocess.Popen([*forward, "service/registry", ":5000"], stdout=subprocess.PIPE, text=True) as process:
        try:
            session = requests.Session()
            session.trust_env = False
            session.verify = str(folder / "ca.crt")
            session.headers["Authorization"] = f"Basic {json.loads(config)['auths'][facts()['address']]['auth']}"
            yield session, f"https://{re.search(r'127.0.0.1:[0-9]+', process.stdout.readline())[0]}"
        finally:
            process.terminate()


def push(folder, name, text):
    """An image with a shell, and `text` in /pushed."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        entry = tarfile.TarInfo("pushed")
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text.encode()))
    with client(folder) as (session, server):

        def upload(kind, data):
            digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
            place = session.post(f"{server}/v2/{name}/blobs/uploads/", timeout=60).headers["Location"]
            session.put(server + place, params={"digest": digest}, data=data, timeout=60).raise_for_status()
            return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(data)}

        stacked = [
            upload("layer.v1.tar", data) for data in (layers.archive(layers.base()).read_bytes(), packed.getvalue())
        ]
        rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in stacked]}
        config = upload(
            "config.v1+json", json.dumps({"architecture": "amd64", "os": "linux", "rootfs": rootfs}).encode()
        )
        manifest = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "config": config, "layers": stacked}
        headers = {"Content-Type": manifest["mediaType"]}
        session.put(f"{server}/v2/{name}/manifests/1", json=manifest, headers=headers, timeout=60).raise_for_status()


def puller(name, namespace, node, **spec):
    image = f"{facts()['address']}/{name}:1"
    return pod(f"pull-{node}", namespace, "cat /pushed", image, {"imagePullPolicy": "Always"}, nodeName=node, **spec)


def pulled(name, namespace, node):
    return output_of(puller(name, namespace, node, imagePullSecrets=[{"name": "seatrial-registry"}]))
