"""Faults that keep pods from being placed or run."""

from seatrial.devices import GPU_RESOURCE
from seatrial.kube import JOBS, NAMESPACES, NODES, PODS, QUOTAS, Object
from seatrial.kube.objects import condition, is_ready
from seatrial.lab.faults import health, submits
from seatrial.lab.faults.scene import TEAM_A, Fault, Scene, add, until

CONTROLLER_MANAGER, SCHEDULER = "kube-controller-manager", "kube-scheduler"
TAINT = {"key": "dedicated", "value": "inference", "effect": "NoSchedule"}
GPU_TAINT = {"key": "sku", "value": "gpu", "effect": "NoSchedule"}
HOLDER_LABELS = {"app": "notebook"}


def _kubelet_dead(scene: Scene) -> None:
    scene.set_service(scene.node, "kubelet", None)

    def is_given_up() -> bool:
        node = scene.kube.get(NODES, scene.node)
        taints = {taint["key"] for taint in node["spec"].get("taints", [])}
        return condition(node, "Ready").get("status") == "Unknown" and "node.kubernetes.io/unreachable" in taints

    until(f"{scene.node} to be NotReady", is_given_up)


def _kubelet_back(scene: Scene) -> None:
    scene.await_service(scene.node, "kubelet")
    until("the kubelet to listen", lambda: scene.probe(scene.node, "connect", "127.0.0.1", 10250) == "open")


def _scheduler_down(scene: Scene) -> None:
    scene.set_service(scene.control_plane, SCHEDULER, None)


def _scheduler_back(scene: Scene) -> None:
    """It serves no port and holds no Lease, so only its verdict on a pod shows that it works."""
    kube, name, namespace = scene.kube, submits.NAME, "kube-system"
    kube.delete(PODS, name, namespace, grace=0)
    kube.create(submits.pod(namespace, nodeSelector={"kubernetes.io/hostname": "none"}))
    try:
        until("the scheduler to work", lambda: condition(kube.get(PODS, name, namespace), "PodScheduled"))
    finally:
        kube.delete(PODS, name, namespace, grace=0)


def _controller_manager_down(scene: Scene) -> None:
    scene.set_service(scene.control_plane, CONTROLLER_MANAGER, None)


def _controller_manager_back(scene: Scene) -> None:
    """As with the scheduler, only its work shows that it runs: here, the status of a Job that has no pods."""
    kube, name, namespace = scene.kube, submits.NAME, "kube-system"
    spec = {"parallelism": 0, "template": {"spec": submits.pod(restartPolicy="Never")["spec"]}}
    kube.delete(JOBS, name, namespace)
    kube.create({**JOBS.header, "metadata": {"name": name, "namespace": namespace}, "spec": spec})
    try:
        until("the controller manager to work", lambda: kube.get(JOBS, name, namespace).get("status"))
    finally:
        kube.delete(JOBS, name, namespace)


def _kubelet_port_blocked(scene: Scene) -> None:
    control_plane = scene.lab.node(scene.control_plane).address
    scene.drop(scene.node, "PREROUTING", f"-s {control_plane} -p tcp --dport 10250")


def _node_tainted(scene: Scene) -> None:
    scene.edit(NODES, scene.node, None, lambda node: add(node["spec"], "taints", TAINT))


def _gpus_tainted(scene: Scene) -> None:
    for worker in scene.workers:
        scene.edit(NODES, worker, None, lambda node: add(node["spec"], "taints", GPU_TAINT))


def _quota_tight(scene: Scene) -> None:
    scene.need(NAMESPACES, TEAM_A)
    name = "object-counts"
    scene.create({**QUOTAS.header, "metadata": {"name": name, "namespace": TEAM_A}, "spec": {"hard": {"pods": "1"}}})
    until("the quota to be counted", lambda: scene.kube.get(QUOTAS, name, TEAM_A).get("status", {}).get("used"))


def _pod_security(scene: Scene) -> None:
    scene.need(NAMESPACES, TEAM_A)
    label = {"pod-security.kubernetes.io/enforce": "restricted"}
    scene.edit(NAMESPACES, TEAM_A, None, lambda item: item["metadata"]["labels"].update(label))
    until("pods to be refused", lambda: "PodSecurity" in submits.refusal(scene.kube, submits.pod(TEAM_A)))


def _gpus_scattered(scene: Scene) -> None:
    scene.need_workload(health.DEVICE_PLUGIN)
    for worker in scene.workers:
        pod = submits.pod(name=f"notebook-{worker}", nodeName=worker)
        pod["metadata"]["labels"] = HOLDER_LABELS
        pod["spec"]["containers"][0]["resources"] = {"limits": {GPU_RESOURCE: str(scene.plan.gpus_per_worker - 1)}}
        scene.create(pod)
    until("the notebooks to start", lambda: all(map(is_ready, _notebooks(scene))))


def _gpus_free(scene: Scene) -> None:
    until("the notebooks to end", lambda: not any("deletionTimestamp" in pod["metadata"] for pod in _notebooks(scene)))


def _notebooks(scene: Scene) -> list[Object]:
    return scene.kube.items(PODS, "default", labels=f"app={HOLDER_LABELS['app']}")


FAULTS = {
    "controller-manager-down": Fault(
        "kube-controller-manager is stopped", _controller_manager_down, _controller_manager_back
    ),
    "kubelet-port-blocked": Fault(
        "the node drops the control plane's connections to its kubelet", _kubelet_port_blocked, place="worker"
    ),
    "kubelet-dead": Fault("the node's kubelet is stopped", _kubelet_dead, _kubelet_back, "worker"),
    "scheduler-down": Fault("the scheduler is stopped", _scheduler_down, _scheduler_back),
    "node-tainted": Fault("the node has a taint that no job tolerates", _node_tainted, place="worker"),
    "gpus-tainted": Fault("every GPU node has a taint that the stack does not name", _gpus_tainted),
    "quota-tight": Fault(f"a second quota lets {TEAM_A} have one pod", _quota_tight),
    "pod-security": Fault(f"{TEAM_A} enforces restricted Pod Security", _pod_security),
    "gpus-scattered": Fault("notebooks leave one GPU free on each worker", _gpus_scattered, _gpus_free),
}
