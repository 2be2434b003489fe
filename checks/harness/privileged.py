"""For --deep: a privileged pod on a node, from which `check` reads the machine, and `why` the ranks' memory."""

from seatrial import products
from seatrial.checks.harness import pods
from seatrial.checks.harness.pod_specs import ANYWHERE, CONTAINER
from seatrial.checks.harness.run import Run
from seatrial.kube import Forbidden, KubeError, Object
from seatrial.meshes import NO_ISTIO_LABELS

# Never a team's namespace: the team may exec into any pod there, and this one is root on the node.
NAMESPACE = "kube-system"
LIFETIME_SECONDS = 600


def pod_on(run: Run, node: str) -> str:
    """Its name, once it runs. Call through `run.shared`. It belongs to a lease, so it goes even if we are killed."""
    role = f"deep-{[each['metadata']['name'] for each in run.all_nodes()].index(node)}"
    body = {"apiVersion": "v1", "kind": "Pod", "spec": spec(node, image=run.image(products.python.IMAGE))}
    if not run.space(NAMESPACE).owner():
        raise Forbidden(403, f"we may not create the Job in {NAMESPACE} that would remove the pod after a kill")
    made = run.space(NAMESPACE).create(body, name=role, role=role, labels=NO_ISTIO_LABELS)
    found = pods.await_pods(
        run,
        namespace=NAMESPACE,
        role=role,
        done=lambda pod: pods.has_started(pod, CONTAINER) or pods.cannot_start(pod),
        count=1,
        seconds=run.patience.pod_start,
    )
    record = pods.describe(run, found[0] if found else made, CONTAINER)
    if not record["started"]:
        raise KubeError(f"the privileged pod on {node} did not start: {record['reason']}: {record['message']}")
    return record["name"]


def spec(node: str, *, image: str) -> Object:
    container = {
        "name": CONTAINER,
        "image": image,
        "command": ["python", "-I", "-S", "-c", f"import time; time.sleep({LIFETIME_SECONDS})"],
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {"privileged": True, "runAsUser": 0, "readOnlyRootFilesystem": True},
    }
    return {
        "nodeName": node,
        "hostPID": True,
        "hostNetwork": True,  # so that it starts even where the pod network is broken
        "tolerations": ANYWHERE,
        "restartPolicy": "Never",
        "activeDeadlineSeconds": LIFETIME_SECONDS,
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "containers": [container],
    }
