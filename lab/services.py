"""What runs on each node, with which settings."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from seatrial.lab.build.images import PAUSE, REGISTRY
from seatrial.lab.credentials import Issuer
from seatrial.lab.plan import API_PORT, REGISTRY_PORT, Node, Plan

CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
PROVISIONER = "lab-provisioner"
CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane"

CONTAINERD_CONFIG = f"""\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{PAUSE.reference()}"
  restrict_oom_score_adj = true  # lowering a score takes CAP_SYS_RESOURCE, which root may lack
  disable_apparmor = true  # loading a profile would change the host
  disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".registry]
  config_path = "/etc/containerd/certs.d"
"""


@dataclass(frozen=True)
class Service:
    name: str
    command: list[str]
    after: list[str]  # files that must exist first


def _service(name: str, flags: dict[str, object], *after: str | Path) -> Service:
    command = [name, *(f"--{flag}={value}" for flag, value in flags.items())]
    return Service(name, command, [str(path) for path in after])


@dataclass(frozen=True)
class NodeSetup:
    plan: Plan
    node: Node
    folder: Path
    issuer: Issuer
    api_ready: Path  # clients that start before the API server back off for many seconds

    def services(self, *, storage: bool) -> list[Service]:
        everywhere = [self._containerd(), self._kubelet(), self._kube_proxy(), self._policy_agent()]
        if self.node.is_worker:
            return everywhere
        return [*self._control_plane(), *everywhere, *([self._provisioner()] if storage else [])]

    def _kubeconfig(self, file: str, name: str, group: str = "") -> Path:
        server = f"https://{self.plan.nodes[0].address}:{API_PORT}"
        return self.issuer.kubeconfig(self.folder / f"{file}.conf", server, name, group)

    def _containerd(self) -> Service:
        hosts = self.folder / "etc/containerd/certs.d" / REGISTRY / "hosts.toml"
        hosts.parent.mkdir(parents=True)
        server = f"http://{self.plan.gateway}:{REGISTRY_PORT}"
        hosts.write_text(f'server = "{server}"\n[host."{server}"]\n')  # containerd 1.6 wants a host table
        (self.folder / "etc/containerd/config.toml").write_text(CONTAINERD_CONFIG)
        return _service("containerd", {})

    def _kubelet(self) -> Service:
        name, address = self.node.name, self.node.address
        certificate, key = self.issuer.files(self.folder / "kubelet", name, hosts=[name, address])
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": str(self.issuer.ca)}},
            "tlsCertFile": str(certificate),
            "tlsPrivateKeyFile": str(key),
            "clusterDNS": [self.plan.dns_address],
            "clusterDomain": self.plan.domain,
            "resolvConf": "/etc/resolv.conf",  # the node's own, read anew for each pod
            "registerWithTaints": [] if self.node.is_worker else [{"key": CONTROL_PLANE_ROLE, "effect": "NoSchedule"}],
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            # The machine is not the kubelet's own: it may have swap, a full disk and a limited root.
            "cgroupDriver": "cgroupfs",
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "featureGates": {"KubeletInUserNamespace": True},
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        }
        (self.folder / "kubelet.json").write_text(json.dumps(config))
        flags: dict[str, object] = {
            "config": self.folder / "kubelet.json",
            "kubeconfig": self._kubeconfig("kubelet", f"system:node:{name}", "system:nodes"),
            "node-ip": address,
        }
        return _service("kubelet", flags, self.api_ready, CONTAINERD_SOCKET)

    def _kube_proxy(self) -> Service:
        flags: dict[str, object] = {
            "kubeconfig": self._kubeconfig("kube-proxy", "system:kube-proxy"),
            "cluster-cidr": self.plan.pod_range,
            "conntrack-max-per-core": 0,  # host-wide, so leave it
            "oom-score-adj": 0,
        }
        return _service("kube-proxy", flags, self.api_ready)

    def _policy_agent(self) -> Service:
        flags: dict[str, object] = {
            "kubeconfig": self._kubeconfig("kube-router", "kube-router"),
            "run-firewall": "true",
            "run-router": "false",
            "run-service-proxy": "false",
            "enable-cni": "false",
            "service-cluster-ip-range": self.plan.service_range,
        }
        return _service("kube-router", flags, self.api_ready)

    def _provisioner(self) -> Service:
        command = [sys.executable, "-I", "-m", "seatrial.lab.storage", str(self._kubeconfig(PROVISIONER, PROVISIONER))]
        return Service(PROVISIONER, command, [str(self.api_ready)])

    def _control_plane(self) -> list[Service]:
        plan, folder, ca = self.plan, self.folder, self.issuer.ca
        # etcd has an authority of its own, or every kubelet's certificate would open it.
        etcd = Issuer("etcd", folder)
        etcd_certificate, etcd_key = etcd.files(folder / "etcd", "etcd", hosts=["127.0.0.1"])
        to_etcd = etcd.files(folder / "apiserver-etcd-client", "kube-apiserver")
        api_name = "kubernetes.default.svc"
        hosts = ["127.0.0.1", self.node.address, plan.api_service_address, api_name, f"{api_name}.{plan.domain}"]
        serving = self.issuer.files(folder / "apiserver", "kube-apiserver", hosts=hosts)
        to_kubelets = self.issuer.files(folder / "apiserver-kubelet-client", "kube-apiserver", group="system:masters")
        _, token_key = self.issuer.files(folder / "service-accounts", "service-accounts")
        etcd_flags: dict[str, object] = {
            "data-dir": "/run/etcd",  # in memory: a lab never restarts, and a busy disk would stall it
            "listen-client-urls": "https://127.0.0.1:2379",
            "advertise-client-urls": "https://127.0.0.1:2379",
            "listen-peer-urls": "http://127.0.0.1:2380",
            "cert-file": etcd_certificate,
            "key-file": etcd_key,
            "trusted-ca-file": etcd.ca,
            "client-cert-auth": "true",
            # Without it etcd 3.4 makes a watch that names no resourceVersion fail with 504.
            "experimental-watch-progress-notify-interval": "1s",
        }
        api_flags: dict[str, object] = {
            "advertise-address": self.node.address,
            "etcd-servers": "https://127.0.0.1:2379",
            "etcd-cafile": etcd.ca,
            "etcd-certfile": to_etcd[0],
            "etcd-keyfile": to_etcd[1],
            "tls-cert-file": serving[0],
            "tls-private-key-file": serving[1],
            "client-ca-file": ca,
            "kubelet-certificate-authority": ca,
            "kubelet-client-certificate": to_kubelets[0],
            "kubelet-client-key": to_kubelets[1],
            "kubelet-preferred-address-types": "InternalIP",
            "authorization-mode": "Node,RBAC",
            "enable-admission-plugins": "NodeRestriction",
            "allow-privileged": "true",
            "service-cluster-ip-range": plan.service_range,
            "service-account-issuer": f"https://{api_name}.{plan.domain}",
            "service-account-key-file": token_key,
            "service-account-signing-key-file": token_key,
        }
        alone: dict[str, object] = {"leader-elect": "false", "secure-port": 0}
        controller_flags = alone | {
            "kubeconfig": self._kubeconfig("controller-manager", "system:kube-controller-manager"),
            "use-service-account-credentials": "true",
            "service-account-private-key-file": token_key,
            "root-ca-file": ca,
            "allocate-node-cidrs": "true",
            "cluster-cidr": plan.pod_range,
            "flex-volume-plugin-dir": "/var/lib/kubelet/volume-plugins",
        }
        scheduler_flags = alone | {"kubeconfig": self._kubeconfig("scheduler", "system:kube-scheduler")}
        return [
            _service("etcd", etcd_flags),
            _service("kube-apiserver", api_flags),
            _service("kube-controller-manager", controller_flags, self.api_ready),
            _service("kube-scheduler", scheduler_flags, self.api_ready),
        ]
