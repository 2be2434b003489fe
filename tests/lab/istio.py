"""What Istio's injector does to a pod, and how the real istiod takes the stand-in's place on the lab."""

import json

import yaml

from seatrial.components.charts import istio as charts
from seatrial.components.charts.release import merged
from seatrial.lab.build import istio as build
from seatrial.lab.build import runner
from seatrial.lab.faults import submits
from seatrial.lab.mesh.objects import INJECTOR, NAME, NAMESPACE
from seatrial.lab.mesh.program import INJECT, PROXY_USER
from seatrial.lab.state import Lab
from tests.lab.support import kubectl, pod
from tests.support import eventually, run

CLASSIC = {"annotations": {"sidecar.istio.io/nativeSidecar": "false"}}
# A namespace, a pod's metadata, and the list in which the proxy then is.
CASES = [
    ("team-b", {}, "initContainers"),
    ("team-b", CLASSIC, "containers"),
    ("team-b", {"labels": {INJECT: "false"}}, None),
    ("team-b", {"annotations": {INJECT: "false"}}, None),
    ("team-b", {"labels": {INJECT: "true"}, "annotations": {INJECT: "false"}}, "initContainers"),
    ("team-a", {"labels": {INJECT: "true"}}, None),
    ("default", {}, None),
    ("default", {"labels": {INJECT: "true"}}, "initContainers"),
    ("default", {"annotations": {INJECT: "true"}}, None),
    ("default", {"labels": {"istio.io/rev": "default"}}, "initContainers"),
    ("kube-system", {"labels": {INJECT: "true"}}, None),
]
FOR_THE_LAB = {
    "pilot": {"autoscaleEnabled": False, "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}},
    # Or each agent would look for a cloud's metadata server.
    "meshConfig": {"defaultConfig": {"proxyMetadata": {"CLOUD_PLATFORM": "none"}}},
}


def meshed_pod(namespace, metadata):
    """With an init container of its own, since the order of those matters."""
    body = pod("meshed", namespace, "sleep 900")
    body["spec"]["initContainers"] = [body["spec"]["containers"][0] | {"name": "first", "command": ["true"]}]
    return body | {"metadata": {"name": "meshed", "namespace": namespace, **metadata}}


def admitted(namespace, metadata):
    return Lab().kube.create(meshed_pod(namespace, metadata), dry_run=True)


def place_of_proxy(body):
    for key in ("initContainers", "containers"):
        if any(each["name"] == "istio-proxy" for each in body["spec"].get(key, [])):
            return key
    return None


def shape(body):
    """All of an admitted pod that a quota, Pod Security, a selector or `kubectl logs` goes by."""
    fields = ("name", "resources", "securityContext", "restartPolicy")
    lists = {
        key: [{name: each.get(name) for name in fields} for each in body["spec"][key]]
        for key in ("initContainers", "containers")
    }
    metadata = body["metadata"]
    return lists | {"labels": metadata.get("labels", {}), "annotations": sorted(metadata.get("annotations", {}))}


def remove_stand_in():
    kubectl("delete", "mutatingwebhookconfiguration", INJECTOR)
    kubectl("delete", "-n", NAMESPACE, f"deployment/{NAME}", f"service/{NAME}", f"secret/{NAME}", f"cm/{INJECTOR}")


def install(folder, settings, **values):
    """What istioctl prints for the values that seatrial gives Istio's charts."""
    runner.build([build.istioctl()], print)
    chosen = charts.bundle(settings).releases[-1].values
    for more in (build.PLAIN_ENVOY_VALUES, FOR_THE_LAB, values):
        chosen = merged(chosen, more)
    spec = {"profile": "minimal", "hub": chosen["global"]["hub"], "tag": chosen["global"]["tag"], "values": chosen}
    file = folder / "istio.json"
    file.write_text(json.dumps({"apiVersion": "install.istio.io/v1alpha1", "kind": "IstioOperator", "spec": spec}))
    generate = ("manifest", "generate", "--force", "-f", file)  # its schema lacks base.validationFailurePolicy
    printed = run(build.istioctl().path / "istioctl", *generate, env={"KUBECONFIG": "/dev/null"})
    objects = [each for each in yaml.load_all(printed.stdout, yaml.CSafeLoader) if each]
    for each in objects:
        if each["kind"] == "Deployment":  # upstream's image names this user, and the lab's names none
            each["spec"]["template"]["spec"]["containers"][0]["securityContext"]["runAsUser"] = PROXY_USER
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=listed)
    await_injector()


def await_injector():
    eventually(lambda: submits.admitted(Lab().kube, submits.meshed_pod()), 180)
