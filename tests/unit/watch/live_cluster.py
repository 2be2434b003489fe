"""A made-up API server whose objects change: it pages lists, serves watches, keeps Events, and can be made to fail."""

import json
import threading
import time
from collections import Counter, deque
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from itertools import islice, takewhile
from urllib.parse import parse_qsl, urlsplit

from tests.support import write_kubeconfig
from tests.unit.answering import Answering
from tests.unit.job_cluster import node, selected

PODS, EVENTS, NODES = "/api/v1/pods", "/api/v1/events", "/api/v1/nodes"
TORCH_JOBS, JOB_SETS = "/apis/kubeflow.org/v1/pytorchjobs", "/apis/jobset.x-k8s.io/v1alpha2/jobsets"
BATCH_JOBS, NAMESPACES = "/apis/batch/v1/jobs", "/api/v1/namespaces"
OTHERS = (
    "/api/v1/resourcequotas",
    "/api/v1/services",
    "/apis/apps/v1/daemonsets",
    "/apis/apps/v1/deployments",
    "/apis/networking.k8s.io/v1/networkpolicies",
)


class LiveCluster:
    def __init__(self, nodes=("a", "b", "c")):
        self.objects = {path: {} for path in (PODS, EVENTS, NODES, NAMESPACES, TORCH_JOBS, BATCH_JOBS, *OTHERS)}
        self.logs = {}  # by a pod's name: its text, or a function that gives it
        self.token, self.kubeconfig, self.url = "secret", None, ""
        self.forbids = lambda verb, path, namespace: False
        self.is_down = self.loses_answers = False
        self.requests = Counter()  # by verb and path
        self.version = self._oldest = self._silenced = self._cut = 0
        self._history = deque(maxlen=20_000)
        self._changed = threading.Condition()
        for name in nodes:
            self.put(NODES, node(name))
        self.put(NAMESPACES, {"metadata": {"name": "kube-system"}})

    def put(self, path, body):
        with self._changed:
            self._record(path, body, "MODIFIED" if _key(body) in self.objects[path] else "ADDED")
        return body

    def delete(self, path, body):
        with self._changed:
            self._record(path, body, "DELETED")

    def events(self):
        return [json.loads(each) for each in list(self.objects[EVENTS].values())]

    @contextmanager
    def outage(self):
        """As a restart: it drops every connection, and afterwards knows no earlier version."""
        self.is_down = True
        self.cut_watches()
        yield
        self._oldest, self.is_down = self.version, False

    def cut_watches(self):
        with self._changed:
            self._cut += 1
            self._changed.notify_all()

    def silence_watches(self):
        """Those that are open stay so, and never say another word."""
        self._silenced += 1

    def _record(self, path, body, change):
        self.version += 1
        body["metadata"].setdefault("uid", f"uid-{self.version}")
        body["metadata"]["resourceVersion"] = str(self.version)
        text = self.objects[path][_key(body)] = json.dumps(body)
        if change == "DELETED":
            del self.objects[path][_key(body)]
        if len(self._history) == self._history.maxlen:
            self._oldest = max(self._oldest, self._history[0][0])
        self._history.append((self.version, path, _key(body)[0], f'{{"type": "{change}", "object": {text}}}\n'))
        self._changed.notify_all()

    def changes(self, path, namespace, version, seconds):
        deadline, cut, silenced = time.monotonic() + seconds, self._cut, self._silenced
        while time.monotonic() < deadline or silenced != self._silenced:
            with self._changed:
                self._changed.wait_for(lambda at=version: self.version > at or cut != self._cut, 0.2)
                new = list(takewhile(lambda each, at=version: each[0] > at, reversed(self._history)))
            if cut != self._cut:
                raise ConnectionResetError
            if silenced == self._silenced and version < self._oldest:
                yield json.dumps({"type": "ERROR", "object": {"code": 410, "message": "too old"}}) + "\n"
                return
            version = new[0][0] if new else version
            own = [line for _, of, where, line in reversed(new) if of == path and namespace in ("", where)]
            if own and silenced == self._silenced:
                yield "".join(own)
            time.sleep(0.02)
        yield json.dumps({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": str(version)}}}) + "\n"

    def read(self, path, namespace, name, query):
        if path == "/version":
            return 200, {"gitVersion": "v1.35.0"}
        if served := [each for each in self.objects if each.rpartition("/")[0] == path]:
            plurals = [each.rpartition("/")[2] for each in served]
            return 200, {"resources": [{"name": each, "namespaced": each != "nodes"} for each in plurals]}
        found = self.objects.get(path, {}).get((namespace, name.removesuffix("/log")))
        if path not in self.objects or (name and not found):
            return 404, {"message": "not found"}
        if name.endswith("/log"):
            log = self.logs.get(name.removesuffix("/log"), "")
            lines = (log(query) if callable(log) else log).split("\n")
            return 200, "\n".join(lines[-int(query.get("tailLines", len(lines))) - 1 :])
        return 200, found or self._page(path, namespace, query)

    def _page(self, path, namespace, query):
        version, _, start = query.get("continue", f"{self.version}:0").partition(":")
        own = (text for key, text in list(self.objects[path].items()) if namespace in ("", key[0]))
        if selector := query.get("labelSelector"):
            own = (text for text in own if selected([json.loads(text)], selector))
        limit = int(query.get("limit", 1 << 30))
        page = list(islice(own, int(start), int(start) + limit))
        more = {"continue": f"{version}:{int(start) + limit}"} if len(page) == limit else {}
        return f'{{"metadata": {json.dumps({"resourceVersion": version, **more})}, "items": [{",".join(page)}]}}'

    def write(self, verb, path, namespace, name, body):
        found = self.objects[path].get((namespace, name or body["metadata"]["name"]))
        if verb == "create":
            body["metadata"]["creationTimestamp"] = body["firstTimestamp"]
            return (409, {"message": "it exists"}) if found else (201, self.put(path, body))
        if not found:
            return 404, {"message": "not found"}
        patched = json.loads(found)
        patched["metadata"]["annotations"] |= body["metadata"]["annotations"]
        return 200, self.put(path, patched)


def _key(body):
    return body["metadata"].get("namespace", ""), body["metadata"]["name"]


def _parts(path):
    """The path of its resource in all namespaces, its namespace, and its name."""
    words = path.split("/")
    size = 3 if words[1] == "api" else 4
    group, rest, namespace = words[:size], words[size:], ""
    if len(rest) > 2 and rest[0] == "namespaces":
        namespace, rest = rest[1], rest[2:]
    return "/".join(group + rest[:1]), namespace, "/".join(rest[1:])


class Handler(Answering):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        cluster, url = self.server.cluster, urlsplit(self.path)
        (path, namespace, name), query = _parts(url.path), dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reading = "watch" if "watch" in query else "get" if name else "list"
        verb = {"GET": reading, "POST": "create"}.get(self.command, self.command.lower())
        if cluster.is_down:
            raise ConnectionResetError
        cluster.requests[verb, path + "/log" * name.endswith("/log")] += 1
        if self.headers["Authorization"] != f"Bearer {cluster.token}":
            self.answer(401, {"message": "Unauthorized"})
        elif cluster.forbids(verb, path, namespace):
            self.answer(403, {"message": f"cannot {verb} {path}"})
        elif self.command != "GET":
            answer = cluster.write(verb, path, namespace, name, json.loads(body))
            if cluster.loses_answers:
                cluster.loses_answers = False
                raise ConnectionResetError
            self.answer(*answer)
        elif verb == "watch" and path in cluster.objects:
            self._stream(cluster.changes(path, namespace, int(query["resourceVersion"]), int(query["timeoutSeconds"])))
        else:
            self.answer(*cluster.read(path, namespace, name, query))

    do_POST = do_PATCH = do_PUT = do_DELETE = do_GET  # noqa: N815

    def _stream(self, texts):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for data in map(str.encode, texts):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")


@contextmanager
def serving(folder, cluster):
    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        server.cluster, cluster.url = cluster, f"http://127.0.0.1:{server.server_port}"
        cluster.kubeconfig = write_kubeconfig(folder / "config", cluster.url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield cluster
        finally:
            cluster.is_down = True
            cluster.cut_watches()
            server.shutdown()
