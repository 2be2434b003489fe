"""An image registry (zot) with TLS, a login for each team, and a volume."""

import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi
from pulumi_kubernetes.apps.v1 import Deployment
from pulumi_kubernetes.core import v1 as core

from seatrial import products, settings
from seatrial.components import access, keys, overrides, pods, registry_config, registry_start
from seatrial.components.part import Part
from seatrial.components.registry_admission import refuse_others_images
from seatrial.components.registry_config import ADMINISTRATOR, LOGIN_FOLDER, TLS_FOLDER, VOLUME
from seatrial.components.registry_trust import trust_on_nodes
from seatrial.components.site import Site
from seatrial.kube import CLAIMS, CONFIG_MAPS, DEPLOYMENTS, NAMESPACES, SERVICES
from seatrial.kube.objects import name_of
from seatrial.names import PART_LABEL, REGISTRY, REGISTRY_NAMESPACE, REGISTRY_PORT, STACK_LABEL

NAME, NAMESPACE, PORT = REGISTRY, REGISTRY_NAMESPACE, REGISTRY_PORT
TLS_SECRET, LOGIN_SECRET = "registry-tls", "registry-login"
SERVICE_HOST = f"{NAME}.{NAMESPACE}.svc"
CERTIFICATE_DAYS = 825  # the longest that macOS accepts
CONFIG_FOLDER = "/config"
# For `kubectl port-forward service/registry`. Behind that port, the registry asks for the team's login as always.
FORWARD_ROLE = "seatrial-port-forward"
FORWARD_RULES = [
    access.PolicyRule("", "services", "get", NAME),
    access.PolicyRule("", "pods", access.READ),
    access.PolicyRule("", "pods/portforward", "create get"),
]


@dataclass(frozen=True)
class Access:
    address: str  # with which the names of its images begin
    ca: str
    logins: keys.Values = field(repr=False)

    def secret_of(self, team: str) -> keys.Values:
        """A pull secret. Its other keys are for a person who pushes, and needs no tool to take that apart."""
        password = self.logins[keys.password_key(team)]
        config = {"auths": {self.address: {"auth": keys.encoded(f"{team}:{password}")}}}
        return {".dockerconfigjson": json.dumps(config), "password": password, "ca.crt": self.ca}


class Registry(Part):
    def __init__(
        self,
        name: str,
        site: Site,
        registry: settings.Registry,
        storage_class: str | None,
        opts: pulumi.ResourceOptions | None = None,
        *,
        teams: Mapping[str, settings.Team],
    ) -> None:
        super().__init__(name, site, opts, "registry")
        home = [self.own_namespace(NAMESPACE, "restricted")]
        old = keys.live(site.kube, TLS_SECRET, NAMESPACE)
        authority = keys.authority(old, NAMESPACE)
        address = f"{registry.host}:{registry.node_port}" if registry.host else f"{SERVICE_HOST}:{PORT}"
        logins = keys.logins(keys.live(site.kube, LOGIN_SECRET, NAMESPACE), ADMINISTRATOR, teams)
        self.access = Access(address, authority.certificate, logins)
        # A team that has left the stack has no login, and its images are still no other team's.
        namespaces = site.kube.items(NAMESPACES, labels=f"{STACK_LABEL}={site.stack},{PART_LABEL}=teams")
        owners = sorted({*teams, *map(name_of, namespaces)})

        service = core.Service(**self.named(SERVICES, NAME, NAMESPACE, after=home, wait=False), spec=_service(registry))
        # Nodes come by the Service's address, since they have no cluster DNS; a port-forward comes by loopback.
        hosts = [SERVICE_HOST, "localhost", "127.0.0.1", *([registry.host] if registry.host else [])]
        cluster_address = service.spec.cluster_ip.apply(lambda ip: ip or "0.0.0.0")  # a first preview has none
        tls = cluster_address.apply(lambda ip: keys.serving(old, authority, [*hosts, ip], CERTIFICATE_DAYS))
        files = {
            "config.json": json.dumps(registry_config.config(teams)),
            "start.py": inspect.getsource(registry_start),
        }
        needs: list[pulumi.Resource] = [
            # Kept with the images, so that after a new `up` every client's trust and login still hold.
            self.secret(TLS_SECRET, NAMESPACE, tls, after=home, keep=True),
            self.secret(LOGIN_SECRET, NAMESPACE, logins, after=home, keep=True),
            core.ConfigMap(**self.named(CONFIG_MAPS, NAME, NAMESPACE, after=home), data=files),
            self._claim(registry.size, storage_class, home),
        ]
        reads = tls.apply(lambda values: json.dumps(files) + values["tls.crt"] + logins["htpasswd"])
        Deployment(
            **self.named(DEPLOYMENTS, NAME, NAMESPACE, after=needs),
            spec={
                "selector": {"match_labels": pods.selector(NAME)},
                "strategy": {"type": "Recreate"},  # its volume takes one pod at a time
                "template": pods.template(NAME, overrides.applied(_pod(site, registry, owners), registry), reads),
            },
        )
        members = [subject for each in sorted(teams) for subject in access.members(each, teams[each])]
        role, binding = access.role_for(FORWARD_ROLE, NAMESPACE, FORWARD_RULES, members)
        self.apply(binding, [self.apply(role, home)])
        refuse_others_images(self, address, owners)
        self.daemons = []
        if registry.trust_on_nodes:
            server = cluster_address.apply(lambda ip: f"https://[{ip}]:{PORT}" if ":" in ip else f"https://{ip}:{PORT}")
            self.daemons.append(trust_on_nodes(self, address, server, authority.certificate))
        self.register_outputs({"address": address})

    def _claim(self, size: str, storage_class: str | None, after: Sequence[pulumi.Resource]) -> pulumi.Resource:
        """Not awaited: some classes bind a claim only when its pod comes."""
        spec: core.PersistentVolumeClaimSpecArgsDict = {
            "access_modes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": size}},
        }
        # A claim's class cannot change, whether the stack stops naming it or begins to.
        live = self.site.kube.find(CLAIMS, NAME, NAMESPACE)
        if storage_class := storage_class or (live["spec"].get("storageClassName") if live else None):
            spec["storage_class_name"] = storage_class
        ignore = ["spec.storageClassName"] if live else []
        identity = self.named(CLAIMS, NAME, NAMESPACE, after=after, keep=True, wait=False, ignore=ignore)
        return core.PersistentVolumeClaim(**identity, spec=spec)


def _service(registry: settings.Registry) -> core.ServiceSpecArgsDict:
    port: core.ServicePortArgsDict = {"port": PORT}
    if registry.host:
        port["node_port"] = registry.node_port
    return {"type": "NodePort" if registry.host else "ClusterIP", "selector": pods.selector(NAME), "ports": [port]}


def _pod(site: Site, registry: settings.Registry, owners: Sequence[str]) -> core.PodSpecArgsDict:
    config = f"{CONFIG_FOLDER}/config.json"
    mounts: list[core.VolumeMountArgsDict] = [
        {"name": "config", "mount_path": CONFIG_FOLDER},
        {"name": "images", "mount_path": VOLUME},
    ]
    start: core.ContainerArgsDict = {
        "name": "start",
        "image": site.image(products.python.IMAGE),
        "command": ["python", "-I", f"{pods.FILES_FOLDER}/start.py"],
        "args": [VOLUME, f"{pods.FILES_FOLDER}/config.json", config, *owners],
        "resources": {"requests": {"cpu": "25m", "memory": "64Mi"}},
        "security_context": pods.unprivileged(),
        "volume_mounts": [*mounts, pods.FILES_MOUNT],
    }
    container: core.ContainerArgsDict = {
        "name": NAME,
        "image": site.image(products.zot.IMAGE),
        "args": ["serve", config],  # the program's path differs with the architecture
        "resources": {"requests": {"cpu": "25m", "memory": "64Mi"}},
        "security_context": pods.unprivileged(),
        "readiness_probe": pods.readiness(PORT, "/readyz", "HTTPS"),
        "volume_mounts": [
            *mounts,
            {"name": "certificate", "mount_path": TLS_FOLDER},
            {"name": "login", "mount_path": LOGIN_FOLDER},
        ],
    }
    hashed: core.KeyToPathArgsDict = {"key": "htpasswd", "path": "htpasswd"}
    return {
        **pods.placed_as_nobody(registry),
        "automount_service_account_token": False,
        "init_containers": [start],
        "containers": [container],
        "volumes": [
            pods.files_volume(NAME),
            {"name": "config", "empty_dir": {}},
            pods.certificate_volume(TLS_SECRET),
            {"name": "login", "secret": {"secret_name": LOGIN_SECRET, "items": [hashed]}},
            {"name": "images", "persistent_volume_claim": {"claim_name": NAME}},
        ],
    }
