"""Measures `seatrial watch` against a made-up API server, in about seven minutes. It needs no lab.

.venv/bin/python benchmarks/watch.py [PODS]

The server runs in this process, and holds 30,000 pods: PyTorchJobs of 30 ranks in 20 namespaces, on 1,000 nodes. The
usual churn is taken to be each pod replaced once in six hours. The run has ten times that, and a failure every 5 s.
"""

import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.unit.job_cluster import stamp
from tests.unit.watch.live_cluster import EVENTS, PODS, LiveCluster, serving
from tests.unit.watch.made_up_jobs import Job, training

SEATRIAL = str(Path(sys.executable).with_name("seatrial"))
RANKS, NAMESPACES = 30, 20
USUAL_LIFE_SECONDS, TIMES_USUAL = 6 * 3600, 10
RUN_SECONDS, FAILURE_GAP_SECONDS, PARTS = 360, 5, 6
CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


class RealisticJob(Job):
    """Its pods are as large as real ones, and it has a secret of its own."""

    def __init__(self, cluster, number, nodes):
        variables = {f"NCCL_SETTING_{index}": str(index) for index in range(12)}
        variables |= {"WANDB_API_KEY": secrets.token_hex(20), "RUN_DIR": f"/data/runs/{number}"}
        super().__init__(
            cluster,
            f"job-{number}",
            namespace=f"team-{number % NAMESPACES}",
            nodes=[f"node-{(number * RANKS + rank * 7) % nodes}" for rank in range(RANKS)],
            env=[{"name": name, "value": value} for name, value in variables.items()],
            resources={"limits": {"cpu": "250m", "memory": "2Gi"}},
            volumeMounts=[{"name": name, "mountPath": f"/{name}"} for name in ("data", "scratch", "token")],
        )

    def start(self, *, age=0, log=None):
        super().start(age=age, log=training(count=400))

    def pod(self, rank, age):
        pod = super().pod(rank, age)
        fields = {
            f'k:{{"name":"{each["name"]}"}}': {".": {}, "f:name": {}, "f:value": {}} for each in self.container["env"]
        }
        writers = {"operator": {"f:spec": fields}, "kubelet": {"f:status": fields}}
        pod["metadata"]["managedFields"] = [{"manager": name, "fieldsV1": own} for name, own in writers.items()]
        pod["metadata"]["labels"]["training.kubeflow.org/replica-index"] = str(rank)
        pod["spec"]["volumes"] = [{"name": each["name"], "emptyDir": {}} for each in self.container["volumeMounts"]]
        status = pod["status"]
        status["podIP"] = ".".join(map(str, (10, *secrets.token_bytes(3))))
        status["conditions"] = [
            {"type": each, "status": "True", "lastTransitionTime": stamp(age)} for each in CONDITIONS
        ]
        status["containerStatuses"][0] |= {"containerID": secrets.token_hex(32), "imageID": secrets.token_hex(32)}
        return pod


def replace_oldest(cluster, jobs, events, nodes):
    """With the events that this brings. As many old ones expire."""
    old = jobs.popleft()
    for pod in old.pods:
        about = {"kind": "Pod", "name": pod["metadata"]["name"], "namespace": old.namespace}
        for reason in ("Scheduled", "Pulled", "Created", "Started", "Killing"):
            metadata = {"name": secrets.token_hex(8), "namespace": old.namespace, "creationTimestamp": stamp()}
            event = {"metadata": metadata, "involvedObject": about, "type": "Normal", "reason": reason}
            events.append(cluster.put(EVENTS, event))
    while len(events) > 1000:
        cluster.delete(EVENTS, events.popleft())
    old.delete()
    jobs.append(RealisticJob(cluster, int(jobs[-1].name.removeprefix("job-")) + 1, nodes))


def megabytes(pid, field="VmRSS"):
    return (
        next(int(line.split()[1]) for line in Path(f"/proc/{pid}/status").read_text().splitlines() if field in line)
        >> 10
    )


def cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def measure(cluster, jobs, watcher, nodes):
    crashed, told, events, memory = {}, {}, deque(), []

    def listen():
        for line in map(json.loads, watcher.stdout):
            told[line["about"].rpartition("/")[2]] = time.monotonic(), line["summary"]

    threading.Thread(target=listen, daemon=True).start()
    gap = USUAL_LIFE_SECONDS / TIMES_USUAL / len(jobs)
    began, cpu, requests, replaced = time.monotonic(), cpu_seconds(watcher.pid), cluster.requests.copy(), 0
    while (passed := time.monotonic() - began) < RUN_SECONDS:
        if passed > replaced * gap:
            replace_oldest(cluster, jobs, events, nodes)
            replaced += 1
        if len(crashed) * FAILURE_GAP_SECONDS < passed < RUN_SECONDS - 10:
            job = jobs[len(jobs) // 2 + len(crashed)]
            crashed[job.name] = time.monotonic()
            job.crash(rank=len(crashed) % RANKS)
        if passed > (len(memory) + 1) * RUN_SECONDS / PARTS:
            memory.append(megabytes(watcher.pid))
        time.sleep(0.05)
    memory.append(megabytes(watcher.pid))

    delays = [told[name][0] - at for name, at in crashed.items() if "KeyError" in told.get(name, (0, ""))[1]]
    print(f"{len(delays)} of {len(crashed)} failures reported with their exception")
    print(f"{len(told.keys() - crashed.keys())} sound jobs reported")
    if delays:
        spread = f"{min(delays):.1f} to {max(delays):.1f}"
        print(f"from the pod's change to the line: {statistics.median(delays):.1f} s ({spread})")
    print(f"memory each {RUN_SECONDS // PARTS} s: {memory} MB; at most {megabytes(watcher.pid, 'VmHWM')} MB")
    print(f"{replaced * RANKS} pods replaced; the watcher used {(cpu_seconds(watcher.pid) - cpu) / passed:.2f} cores")
    made = cluster.requests - requests
    print(f"{made.total() / passed:.1f} requests a second; {made['list', PODS]} lists of pods")


def main(pods=30_000):
    nodes = pods // 30
    cluster = LiveCluster(nodes=[f"node-{number}" for number in range(nodes)])
    jobs = deque(RealisticJob(cluster, number, nodes) for number in range(pods // RANKS))
    size = statistics.mean(map(len, cluster.objects[PODS].values()))
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder), cluster):
        command = [
            SEATRIAL,
            "watch",
            "--kubeconfig",
            cluster.kubeconfig,
            "--evidence",
            f"{folder}/evidence",
            "--format=json",
        ]
        began = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watcher:
            try:
                print(watcher.stderr.readline(), end="")
                seconds, held = time.monotonic() - began, megabytes(watcher.pid)
                print(f"{pods} pods of {size / 1000:.1f} kB read in {seconds:.0f} s: {held} MB", flush=True)
                measure(cluster, jobs, watcher, nodes)
            finally:
                watcher.kill()
            print(watcher.stderr.read(), end="")
    print(f"load average {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")


if __name__ == "__main__":
    if len(sys.argv) > 2 or not all(each.isdecimal() and int(each) >= 3000 for each in sys.argv[1:]):
        sys.exit(__doc__)
    main(*map(int, sys.argv[1:]))
