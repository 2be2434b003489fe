"""Pushes small images to a registry, as a user with a port-forward would."""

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
DOCKER = "application/vnd.docker.distribution.manifest"
ACCEPTED = f"{OCI}.manifest.v1+json, {OCI}.index.v1+json, {DOCKER}.v2+json, {DOCKER}.list.v2+json"


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Client:
    def __init__(self, server, ca_file, login):
        self.server, self.ca_file, self.login = server, ca_file, login

    def with_login(self, login):
        return Client(self.server, self.ca_file, login)

    def send(self, method, path, kind="application/octet-stream", **options):
        with requests.Session() as session:
            session.trust_env, session.verify, session.auth = False, str(self.ca_file), self.login
            headers = {"Accept": ACCEPTED, "Content-Type": kind}
            return session.request(method, self.server + path, headers=headers, timeout=60, **options)

    def upload(self, name, kind, data):
        started = self.send("POST", f"/v2/{name}/blobs/uploads/")
        started.raise_for_status()
        self.send("PUT", started.headers["Location"], params={"digest": digest_of(data)}, data=data).raise_for_status()
        return {"mediaType": kind, "digest": digest_of(data), "size": len(data)}

    def put_manifest(self, name, tag, kind, manifest):
        data = json.dumps({"schemaVersion": 2, **manifest}).encode()
        self.send("PUT", f"/v2/{name}/manifests/{tag or digest_of(data)}", kind, data=data).raise_for_status()
        return {"mediaType": kind, "digest": digest_of(data), "size": len(data)}

    def push(self, name, text, below=(), tag="1"):
        """An image with `text` in /pushed, on top of the layers `below`. Gives its manifest's descriptor."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            entry = tarfile.TarInfo("pushed")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
        stacked = [self.upload(name, f"{OCI}.layer.v1.tar", data) for data in (*below, packed.getvalue())]
        rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in stacked]}
        described = json.dumps({"architecture": "amd64", "os": "linux", "rootfs": rootfs}).encode()
        config, kind = self.upload(name, f"{OCI}.config.v1+json", described), f"{OCI}.manifest.v1+json"
        return self.put_manifest(name, tag, kind, {"mediaType": kind, "config": config, "layers": stacked})


def facts():
    return json.loads(get("configmap", "seatrial-facts", "-n", "kube-public")["data"]["facts.json"])["registry"]


def login_of(team, *as_user):
    config = base64.b64decode(get("secret", "seatrial-registry", "-n", team, *as_user)["data"][".dockerconfigjson"])
    (entry,) = json.loads(config)["auths"].values()
    return tuple(base64.b64decode(entry["auth"]).decode().split(":", 1))


def administrator():
    data = get("secret", "registry-login", "-n", "seatrial-registry")["data"]
    return tuple(base64.b64decode(data[key]).decode() for key in ("username", "password"))


@contextmanager
def forwarded(folder, login, *target):
    """A client that comes through a port-forward to the target's port 5000."""
    command = [SEATRIAL, "lab", "kubectl", "port-forward", "--address=127.0.0.1", *target, ":5000"]
    (folder / "ca.crt").write_text(facts()["ca"])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            server = f"https://{re.search(r'127.0.0.1:[0-9]+', process.stdout.readline())[0]}"
            yield Client(server, folder / "ca.crt", login)
        finally:
            process.terminate()


def client(folder):
    """The administrator's, for the lab's registry."""
    return forwarded(folder, administrator(), "-n", "seatrial-registry", "service/registry")


def shell_layer():
    return layers.archive(layers.base()).read_bytes()


def push(folder, name, text):
    """An image with a shell, and `text` in /pushed."""
    with client(folder) as registry:
        return registry.push(name, text, [shell_layer()])


def puller(name, namespace, node, **spec):
    image = f"{facts()['address']}/{name}:1"
    return pod(f"pull-{node}", namespace, "cat /pushed", image, {"imagePullPolicy": "Always"}, nodeName=node, **spec)


def pulled(name, namespace, node):
    return output_of(puller(name, namespace, node, imagePullSecrets=[{"name": "seatrial-registry"}]))
