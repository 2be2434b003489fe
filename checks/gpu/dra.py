"""GPUs that NVIDIA's DRA driver offers, in place of a device plugin. Call these through `run.shared`."""

from collections import Counter

from seatrial.checks.engine.rights import CLUSTER, TEAMS, Right
from seatrial.checks.harness import reads
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.devices import DRA_DRIVER, DRA_DRIVER_POD
from seatrial.kube import Object, Resource
from seatrial.kube.objects import name_of

GROUP = "resource.k8s.io"
VERSIONS = ("v1", "v1beta2", "v1beta1")
CLAIM = "gpu"
NONE_FREE = "cannot allocate all claims"  # in the scheduler's words
TO_READ = Right(where=CLUSTER, group=GROUP, resources="resourceslices deviceclasses", verbs="list")
TO_CLAIM = Right(where=TEAMS, group=GROUP, resources="resourceclaimtemplates", verbs="create delete")


def _api_version(run: Run) -> str | None:
    versions = (f"{GROUP}/{version}" for version in VERSIONS)
    return next((each for each in versions if run.kube.serves(Resource(each, "DeviceClass", "deviceclasses"))), None)


def _items(run: Run, kind: str, plural: str) -> list[Object] | None:
    version = run.shared(_api_version)
    return if_allowed(lambda: run.kube.items(Resource(version, kind, plural))) if version else []


def offered(run: Run) -> dict[str, int]:
    """By node, the number of whole GPUs. It is 0 on a node that offers only MIG instances."""
    slices = _items(run, "ResourceSlice", "resourceslices")
    if slices is None:  # then the driver's own pods show where it offers some
        drivers = (pod for pod in run.shared(reads.all_pods) or [] if DRA_DRIVER_POD.search(name_of(pod)))
        return {pod["spec"].get("nodeName"): 1 for pod in drivers}
    counts = Counter[str]()
    for spec in (each["spec"] for each in slices):
        if spec["driver"] == DRA_DRIVER and spec.get("nodeName"):
            for device in spec.get("devices") or []:
                attributes = device.get("basic", device).get("attributes", {})  # only v1beta1 has "basic"
                counts[spec["nodeName"]] += attributes.get("type", {}).get("string", "gpu") == "gpu"
    return dict(counts)


def has_class(run: Run) -> bool:
    """The driver's class of whole GPUs has the driver's own name."""
    return DRA_DRIVER in map(name_of, _items(run, "DeviceClass", "deviceclasses") or [])


def claim_template(run: Run, namespace: str) -> str | None:
    """The name of a new template for a claim of one GPU. None if there is no class, or we may not make one."""
    if not run.shared(has_class):
        return None
    version = run.shared(_api_version)
    request: Object = {"deviceClassName": DRA_DRIVER}
    if version != f"{GROUP}/v1beta1":
        request = {"exactly": request}
    spec = {"spec": {"devices": {"requests": [{"name": CLAIM, **request}]}}}
    body = {"apiVersion": version, "kind": "ResourceClaimTemplate", "spec": spec}
    made = if_allowed(lambda: [run.space(namespace).create(body, CLAIM, CLAIM)])
    return name_of(made[0]) if made else None


def add_claim(pod: Object, template: str) -> None:
    pod["resourceClaims"] = [{"name": CLAIM, "resourceClaimTemplateName": template}]
    pod["containers"][0]["resources"]["claims"] = [{"name": CLAIM}]
