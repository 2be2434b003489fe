"""What `check` must say of each of the lab's faults: live in lab/test_faults.py, and from its recordings in unit/."""

from dataclasses import dataclass

NODE = "node/worker-2"
ALL = ""
BELOW_JOBS = "cluster,network,dns,webhook,registry"


@dataclass(frozen=True)
class Expected:
    causes: str  # "id subject", with commas between several
    only: str  # the checks that are run
    says: str = ""  # in the first cause's summary or evidence
    verdict: str = "fail"
    in_ci: bool = False
    has_command: bool = False
    is_deep: bool = False

    def verify(self, report):
        found = ", ".join(f"{finding['id']} {finding['subject']}" for finding in report["findings"])
        assert (found, report["verdict"]) == (self.causes, self.verdict), report
        for first in report["findings"][:1]:
            assert self.says in " ".join([first["summary"], *first["evidence"]]), first
            assert first["evidence"]
            assert first["fix"]
            assert bool(first["fix_command"]) == self.has_command


TRAINER = "webhook/validator.trainer.kubeflow.org"
MPI_OPERATOR = "namespace/mpi-operator/deployment/mpi-operator"
RUNTIME_UNUSABLE = "operator.runtime-unusable clustertrainingruntime/torch-distributed"
EXPECTED = {
    "overlay-blocked": Expected(f"network.node-cut-off {NODE}", ALL, "blocked on the way to worker-2", in_ci=True),
    "overlay-device-down": Expected(f"network.node-cut-off {NODE}", "network,dns", "device is down"),
    "overlay-down": Expected("network.nodes-apart cluster", BELOW_JOBS, "UDP 8472"),
    "nodes-apart": Expected("network.paths-fail node/worker-1", "network,dns", "node addresses fail"),
    "forward-dropped": Expected(f"node.firewall-drops {NODE}", "network.pairs", "-t mangle -A FORWARD", is_deep=True),
    "route-blackholed": Expected(f"node.route-wrong {NODE}", "network.pairs", "blackhole", is_deep=True),
    "overlay-not-forwarding": Expected(f"node.differs {NODE}", "network.pairs", "flannel/1.forwarding", is_deep=True),
    "mtu-low": Expected(f"network.mtu {NODE}", BELOW_JOBS, "the largest that passes has 1350"),
    "wrong-interface": Expected(f"network.wrong-interface {NODE}", "network,dns", "10.0.2.15"),
    "pod-range": Expected("network.range-mismatch cluster", BELOW_JOBS, "10.42.0.0/16"),
    "stale-cni": Expected(f"network.sandbox-fails {NODE}", ALL, "plugin calico"),
    "cni-leftover": Expected(f"network.foreign-cni {NODE}", ALL, "10.88.", in_ci=True),
    "kube-proxy-dead": Expected(f"network.service-unreachable {NODE}", "network,dns", "kube-proxy"),
    "bridge-filter-off": Expected(
        f"network.same-node-service-fails {NODE}", "network,dns", "bridge-nf-call-iptables is probably off"
    ),
    "policy-one-port": Expected(
        "network.policy-blocks namespace/team-a", "network,dns,operator", "training-egress", has_command=True
    ),
    "policy-agent-dead": Expected("network.policies-not-enforced cluster", "network", "canary", "pass"),
    "dns-down": Expected(
        "dns.no-server service/kube-dns", "network,dns", "scaled to zero", in_ci=True, has_command=True
    ),
    "dns-loop": Expected("dns.loop service/kube-dns", "dns", "Loop"),
    "dns-domain": Expected("dns.wrong-domain cluster", "dns", "cluster.internal"),
    "dns-wildcard": Expected(f"dns.search-captures {NODE}", "dns", "corp.example"),
    "dns-upstream": Expected("dns.upstream-silent dns/upstream", "dns", ":5300", "pass"),
    "dns-hosts": Expected("dns.wrong-corefile configmap/coredns", "dns", "no fallthrough"),
    "dns-selector": Expected("dns.wrong-service service/kube-dns", "dns", "selects no DNS server", has_command=True),
    "headless-hidden": Expected("dns.pod-names-fail cluster", "dns"),
    "webhook-blocked": Expected(
        "webhook.unreachable webhook/validator.training-operator.kubeflow.org",
        "webhook,mesh,operator",
        "control plane cannot reach port 9443",
    ),
    "webhook-ca-wrong": Expected(f"webhook.untrusted {TRAINER}", "webhook,mesh", "unknown authority"),
    "webhook-expired": Expected(f"webhook.expired {TRAINER}", "webhook", "its CA"),
    "webhook-expiring": Expected(f"webhook.expiring {TRAINER}", "webhook", "days left", "pass"),
    "webhook-orphan": Expected(
        "webhook.orphan webhook/leftover-validator", "webhook,mesh", in_ci=True, has_command=True
    ),
    "guard-down": Expected("webhook.down webhook/seatrial-guard", "webhook,mesh", "scaled to zero", has_command=True),
    "mesh-sidecar": Expected("mesh.sidecar namespace/team-b", "webhook,mesh,operator", "native", has_command=True),
    "mesh-classic": Expected("mesh.sidecar namespace/team-b", "mesh", "classic", has_command=True),
    "mesh-ambient": Expected("mesh.ambient namespace/team-a", "mesh,operator", has_command=True),
    "mesh-opt-out-misplaced": Expected(
        "mesh.sidecar namespace/team-b, mesh.opt-out-misplaced pytorchjob/mnist",
        "mesh.jobs,mesh.proxy",
        has_command=True,
    ),
    "operator-scoped": Expected("operator.scoped operator/mpi", "operator", "--namespace=team-a", has_command=True),
    "operator-down": Expected("operator.down operator/mpi", "operator", "scaled to zero", has_command=True),
    "operator-gang": Expected("operator.gang-api-missing operator/mpi", "operator", "volcano", has_command=True),
    "operator-oom": Expected(
        "parts.oom-killed namespace/kubeflow/deployment/training-operator", "operator", "10Mi", has_command=True
    ),
    "operator-flag": Expected(f"parts.crashes {MPI_OPERATOR}", "operator.controllers", "no flag --cluster-wide"),
    "operator-forbidden": Expected(f"parts.forbidden {MPI_OPERATOR}", "operator", "create pods"),
    "operator-lease": Expected(f"parts.no-leader {MPI_OPERATOR}", "operator", "mpi-operator-of-old", has_command=True),
    "runtime-deleted": Expected(RUNTIME_UNUSABLE, "operator", "does not exist"),
    "runtime-image-wrong": Expected(RUNTIME_UNUSABLE, "smoke", "cannot pull its image"),
    "operator-old-version": Expected(
        "operator.kind-ignored operator/trainingOperator", "operator.controllers", "MPIJob", "pass"
    ),
    "mpijobs-contested": Expected(
        "operator.mpijobs-contested operator/trainingOperator", "operator.controllers", has_command=True
    ),
    "scheduler-down": Expected("cluster.scheduler-silent scheduler/default-scheduler", ALL),
    "controller-manager-down": Expected(
        "cluster.controllers-down control-plane/kube-controller-manager", ALL, "got no status"
    ),
    "kubelet-port-blocked": Expected(f"cluster.kubelet-unreachable {NODE}", "network.pairs", "port 10250 is blocked"),
    "addresses-leaked": Expected(f"network.sandbox-fails {NODE}", "network.pairs", "leaked reservations"),
    "kubelet-dead": Expected(f"cluster.node-not-ready {NODE}", BELOW_JOBS + ",gpu,storage"),
    "node-tainted": Expected("smoke.same-node node/worker-1", "operator", "no other node takes jobs", "pass"),
    "quota-tight": Expected("", ALL, verdict="inconclusive"),
    "pod-security": Expected("stack.drifted namespace/team-a", ALL, "is restricted", "pass"),
    "default-too-large": Expected("namespace.default-unusable namespace/team-b", "namespace", "1Pi"),
    "team-without-dns": Expected(
        "namespace.stops-jobs namespace/team-b", "network.policy,operator.jobs", "no-way-out", has_command=True
    ),
    "team-drifted": Expected("stack.drifted namespace/team-a", "stack,network.policy", "is 40"),
    "gpus-tainted": Expected("gpu.untested gpus/tainted", "gpu", "sku=gpu:NoSchedule", "inconclusive"),
    "gpus-scattered": Expected("", "gpu", verdict="pass"),
    "gpu-missing": Expected(f"gpu.missing {NODE}", "gpu", "should offer 2", in_ci=True),
    "gpu-no-driver": Expected(f"gpu.no-driver {NODE}", "gpu"),
    "gpu-plugin-nowhere": Expected(
        "gpu.plugin-nowhere daemonset/nvidia-device-plugin-daemonset", "gpu", "wants 0 pods"
    ),
    "gpu-sliced": Expected("gpu.sliced cluster", "gpu", "asks for 4"),
    "registry-untrusted": Expected(f"registry.untrusted {NODE}", "registry", "x509"),
    "registry-secret-missing": Expected("registry.no-login namespace/team-b", "registry", in_ci=True),
    "registry-loopback": Expected(f"registry.loopback {NODE}", "registry", "refused"),
    "storage-unmounted": Expected("storage.not-shared cluster", "storage", "no such file"),
    "storage-unmountable": Expected(f"storage.mount-fails {NODE}", "storage", "it mounts on worker-1"),
    "claim-shared": Expected(
        "storage.claim-not-shareable persistentvolumeclaim/datasets", "storage.claims", "ReadWriteOnce", "pass"
    ),
}
