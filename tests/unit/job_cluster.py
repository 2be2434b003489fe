"""A made-up API server with one job in it, so that `why` is tested from its observers on."""

import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import seatrial as product
from tests.support import write_kubeconfig
from tests.unit.answering import Answering

NAMESPACE, NAME, UID = "vision", "mnist", "0f1e2d3c-job"
TORCH_JOBS = "/apis/kubeflow.org/v1/pytorchjobs"
BATCH_JOBS = "/apis/batch/v1/jobs"
CORE = ("pods", "events", "nodes", "resourcequotas", "services")
PYTHON = ["python", "train.py"]


def stamp(ago=0):
    return datetime.fromtimestamp(time.time() - ago, UTC).isoformat().replace("+00:00", "Z")


def stamped(lines):
    return "".join(f"{stamp((len(lines) - at) / 100)} {line}\n" for at, line in enumerate(lines))


def selected(items, selector):
    """By terms of the forms KEY, !KEY and KEY=VALUE."""

    def has(labels, term):
        key, _, value = term.partition("=")
        if key.startswith("!"):
            return key[1:] not in labels
        return key in labels and value in ("", labels[key])

    terms = [term for term in selector.split(",") if term]
    return [item for item in items if all(has(item["metadata"].get("labels") or {}, term) for term in terms)]


def steps(line, numbers=range(1, 6)):
    return [line.replace("#", str(number)) for number in numbers]


def node(name, **allocatable):
    amounts = {"cpu": "8", "memory": "64Gi", "pods": "110", "nvidia.com/gpu": "4"} | allocatable
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": stamp(9000)}
    status = {"allocatable": amounts, "capacity": amounts, "conditions": [ready], "addresses": []}
    status["nodeInfo"] = {"operatingSystem": "linux", "kubeletVersion": "v1.35.0"}
    metadata = {"name": name, "creationTimestamp": stamp(9000), "labels": {"kubernetes.io/os": "linux"}}
    return {"metadata": metadata, "spec": {}, "status": status}


class Cluster:
    def __init__(self):
        self.lists = {f"/api/v1/{plural}": [] for plural in CORE}
        self.lists["/apis/networking.k8s.io/v1/networkpolicies"] = []
        self.lists["/api/v1/nodes"] = [node("a"), node("b")]
        self.lists["/api/v1/namespaces"] = [{"metadata": {"name": NAMESPACE}}]
        self.forbidden, self.logs, self.kubeconfig = set(), {}, None
        self.posts = {}  # by plural, the answer to a request that creates one

    def submit(self, *, command=PYTHON, workers=1, age=100, limits=None, **spec):
        self.container = {"name": "pytorch", "image": "torch", "command": command}
        self.container["resources"] = {"limits": limits or {}}
        template = {"spec": {"containers": [self.container]}}
        roles = {"Master": {"replicas": 1, "template": template}, "Worker": {"replicas": workers, "template": template}}
        metadata = {"name": NAME, "namespace": NAMESPACE, "uid": UID, "creationTimestamp": stamp(age), "labels": {}}
        self.job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": metadata, "status": {}}
        self.job["spec"] = {"pytorchReplicaSpecs": roles, **spec}
        self.lists[TORCH_JOBS] = [self.job]

    def start(self, *logs, has_ended=False, **options):
        """A job with a pod for each log, whose last line is new. A log that is text is served as it is."""
        self.submit(workers=len(logs) - 1, **options)
        state = {"running": {"startedAt": stamp(90)}}
        if has_ended:
            state = {"terminated": {"exitCode": 0, "startedAt": stamp(90), "finishedAt": stamp(1)}}
            self.job["status"] = {"conditions": [{"type": "Succeeded", "status": "True"}]}
        for index, log in enumerate(logs):
            role = "worker" if index else "master"
            name = f"{NAME}-{role}-{max(index - 1, 0)}"
            labels = {"training.kubeflow.org/job-name": NAME, "training.kubeflow.org/replica-type": role}
            metadata = {"name": name, "namespace": NAMESPACE, "uid": name, "labels": labels}
            status = {"phase": "Succeeded" if has_ended else "Running"}
            status["containerStatuses"] = [{"name": "pytorch", "state": state}]
            spec = {"containers": [self.container], "nodeName": "a", "schedulerName": "default-scheduler"}
            pod = {"metadata": metadata | {"creationTimestamp": stamp(95)}, "spec": spec, "status": status}
            self.lists["/api/v1/pods"].append(pod)
            self.logs[name] = log if isinstance(log, str) else stamped(log)

    def start_plain(self, name, *logs, command=PYTHON, limits=None, exit_codes=(), owner=None, labels=(), **spec):
        """A batch Job with a pod for each log. The first pods have exited with `exit_codes`, in that order."""
        container = {"name": "main", "image": "torch", "command": command, "resources": {"limits": limits or {}}}
        metadata = {"name": name, "namespace": NAMESPACE, "uid": f"{name}-uid", "creationTimestamp": stamp(100)}
        if owner:
            metadata["ownerReferences"] = [{"apiVersion": "x/v1", "kind": owner, "name": "owner", "uid": "owner-uid"}]
        template = {"spec": {"containers": [container], "restartPolicy": "Never", "subdomain": name}}
        size = {"parallelism": len(logs) or 1, "completions": len(logs) or 1, "completionMode": "Indexed"}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "status": {}}
        job["spec"] = size | {"template": template} | spec
        self.lists.setdefault(BATCH_JOBS, []).append(job)
        for index, log in enumerate(logs):
            phase, state = "Running", {"running": {"startedAt": stamp(90)}}
            if index < len(exit_codes):
                times = {"startedAt": stamp(90), "finishedAt": stamp(20 - index)}
                phase, state = "Failed", {"terminated": {"exitCode": exit_codes[index], "reason": "Error", **times}}
            pod = f"{name}-{index}"
            own = {"name": pod, "namespace": NAMESPACE, "uid": pod, "creationTimestamp": stamp(95)}
            own["labels"] = dict(labels) or {"job-name": name}
            own["ownerReferences"] = [{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": metadata["uid"]}]
            placed = {"containers": [container], "nodeName": "a", "schedulerName": "default-scheduler"}
            status = {"phase": phase, "containerStatuses": [{"name": "main", "state": state}]}
            self.lists["/api/v1/pods"].append({"metadata": own, "spec": placed, "status": status})
            self.logs[pod] = stamped(log)
        return job

    def why(self, job=NAME, **options):
        where = {} if options.get("all_namespaces") else {"job": job, "namespace": NAMESPACE}
        return product.why(kubeconfig=self.kubeconfig, **where, **options)

    def answer(self, path, query):
        path = path.replace(f"/namespaces/{NAMESPACE}/", "/").replace("/namespaces/kube-system/", "/")
        parent, _, name = path.rpartition("/")
        if path in self.forbidden or name in self.forbidden:
            return 403, {"message": f"{name} is forbidden"}
        if path == "/version":
            return 200, {"gitVersion": "v1.35.0"}
        if name == "log":
            lines = self.logs[parent.rpartition("/")[2]].split("\n")
            return 200, "\n".join(lines[-int(query.get("tailLines", len(lines))) - 1 :])[: int(query["limitBytes"])]
        if path in self.lists:
            items = selected(self.lists[path], query.get("labelSelector", ""))
            return 200, {"items": items, "metadata": {"resourceVersion": "1"}}
        if found := [each for each in self.lists.get(parent, []) if each["metadata"]["name"] == name]:
            return 200, found[0]
        if served := [each for each in self.lists if each.rpartition("/")[0] == path]:
            kinds = {each.rpartition("/")[2]: (self.lists[each] or [{}])[0].get("kind") for each in served}
            return 200, {"resources": [{"name": plural, "kind": kind} for plural, kind in kinds.items()]}
        return 404, {"message": "not found"}


@contextmanager
def serving(folder):
    cluster = Cluster()

    class Handler(Answering):
        def do_GET(self):
            url = urlsplit(self.path)
            self.answer(*cluster.answer(url.path, dict(parse_qsl(url.query))))

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            made = cluster.posts.get(urlsplit(self.path).path.rpartition("/")[2])
            self.answer(*((201, made) if made else (501, {"message": "not supported"})))

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        cluster.kubeconfig = write_kubeconfig(folder / "config", f"http://127.0.0.1:{server.server_port}")
        try:
            yield cluster
        finally:
            server.shutdown()


def outcome(report):
    return report.verdict, report.jobs[0].state, [finding.id for finding in report.findings]


def said(report):
    return " ".join(line for each in report.findings for line in (each.summary, *each.evidence, each.fix))
