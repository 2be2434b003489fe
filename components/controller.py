"""A controller: its CRDs, rights, Deployment and admission webhooks. Every operator is one, and so is the guard."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi
from pulumi_kubernetes.apiextensions import CustomResource
from pulumi_kubernetes.apps.v1 import Deployment
from pulumi_kubernetes.core import v1 as core

from seatrial import admission, products
from seatrial.certificates import AUTHORITY_DAYS
from seatrial.components import access, crds, keys, overrides, pods, webhooks
from seatrial.components.access import PolicyRule
from seatrial.components.config import reported
from seatrial.components.part import Part
from seatrial.components.site import ObjectRef, Site
from seatrial.components.webhooks import Configuration
from seatrial.kube import CONFIG_MAPS, DEPLOYMENTS, SERVICES, Object
from seatrial.settings import Placed

MILLICORES = 100  # its share of a busy node; with too little it cannot renew its lease in time, and exits


@dataclass(frozen=True)
class Health:
    port: int = 8081
    ready: str = "/readyz"
    alive: str = "/healthz"
    scheme: str = "HTTP"


@dataclass(frozen=True)
class Process:
    name: str
    command: Sequence[str]
    health: Health | None = Health()


@dataclass(frozen=True)
class ControllerSpec:
    name: str  # of its account, Deployment and Service
    namespace: str
    image: products.Image
    processes: Sequence[Process]
    rules: Sequence[PolicyRule] = ()
    local_rules: Sequence[PolicyRule] = ()  # in its own namespace only
    public_rules: Sequence[PolicyRule] = ()  # for every user
    crds: Sequence[products.File] = ()
    objects: Sequence[Object] = ()  # of its own kinds; kept, since jobs refer to them
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)  # put in pods.FILES_FOLDER
    ports: Mapping[str, int] = field(default_factory=dict)  # of its Service, besides the webhooks'
    replicas: int = 1
    election_flag: str = ""  # if it elects a leader only when told to. It is told when it has several replicas.
    pod_name: str = ""  # its pods' app.kubernetes.io/name, if upstream's is not the Deployment's name
    webhooks: Sequence[Configuration] = ()
    # A webhook that fails closed must not depend on `up` being run, so its certificate lasts.
    certificate_days: int = AUTHORITY_DAYS
    certificate_folder: str = admission.CERTIFICATE_FOLDER
    own_authority: str = ""  # its name, if the controller renews its certificates itself

    @property
    def secret(self) -> str:
        return f"{self.name}-webhook-cert"

    @property
    def app(self) -> str:
        return self.pod_name or self.name


class Controller(Part):
    def __init__(
        self,
        setting: str,
        spec: ControllerSpec,
        site: Site,
        placed: Placed,
        opts: pulumi.ResourceOptions | None = None,
        after: Sequence[pulumi.Resource] = (),
    ) -> None:
        super().__init__(spec.name, site, opts, setting)
        self._spec = spec
        self._home = [self.own_namespace(spec.namespace, "baseline")]
        self.definitions = crds.declare(self, spec.crds)
        objects = [self._object(each) for each in spec.objects]
        live = site.live(ObjectRef(DEPLOYMENTS, spec.name, spec.namespace))
        self._is_relabelled = live is not None and live["spec"]["selector"] != {"matchLabels": pods.selector(spec.app)}
        needs = [
            *after,
            *self.definitions,
            *access.account(self, spec.name, spec.namespace, self._home, spec.rules, spec.local_rules),
            *self._files(),
            # A Service with a new selector has no pod for a while, and writing the objects calls its webhooks.
            *self._service([*self._home, *objects] if self._is_relabelled else self._home),
        ]
        if spec.public_rules:
            access.grant(self, f"{spec.name}-public", spec.public_rules, access.group(access.EVERYONE))
        hosts = [f"{spec.name}.{spec.namespace}.svc"]
        if not spec.webhooks:
            self._deployment(placed, needs)
        elif spec.own_authority:
            # It would fill an empty Secret too, and then wait a minute or more for the kubelet to mount that.
            values = keys.for_rotator(self._live_keys(), spec.own_authority, hosts)
            secret = self.secret(spec.secret, spec.namespace, values, after=self._home, only_seeded=True)
            self._deployment(placed, [*needs, secret, *self._webhooks(None, needs)])  # it fills their caBundle
        else:
            old = self._live_keys()
            values = keys.serving(old, keys.authority(old, spec.name), hosts, spec.certificate_days)
            secret = self.secret(spec.secret, spec.namespace, values, after=self._home)
            # Made last and removed first, so that no request meets a webhook that nothing serves.
            deployment = self._deployment(placed, [*needs, secret], values["tls.crt"])
            self._webhooks(values["ca.crt"], [deployment, *objects])
        self.register_outputs({})

    def _live_keys(self) -> keys.Values:
        return keys.live(self.site.kube, self._spec.secret, self._spec.namespace)

    def _files(self) -> list[pulumi.Resource]:
        spec = self._spec
        if not spec.files:
            return []
        data = {name: base64.b64encode(content).decode() for name, content in spec.files.items()}
        return [
            core.ConfigMap(**self.named(CONFIG_MAPS, spec.name, spec.namespace, after=self._home), binary_data=data)
        ]

    def _service(self, after: Sequence[pulumi.Resource]) -> list[pulumi.Resource]:
        spec = self._spec
        ports: list[core.ServicePortArgsDict] = [{"name": name, "port": port} for name, port in spec.ports.items()]
        if spec.webhooks:
            ports.append({"name": "webhook", "port": 443, "target_port": admission.PORT})
        if not ports:
            return []
        identity = self.named(SERVICES, spec.name, spec.namespace, after=after, wait=False)
        return [core.Service(**identity, spec={"selector": pods.selector(spec.app), "ports": ports})]

    def _object(self, body: Object) -> pulumi.Resource:
        resource, metadata = self.site.kube.resource_of(body), body["metadata"]
        identity = self.named(resource, metadata["name"], labels=metadata["labels"], after=self.definitions, keep=True)
        return CustomResource(**identity, api_version=resource.api_version, kind=resource.kind, spec=body["spec"])

    def _webhooks(self, ca: str | None, after: Sequence[pulumi.Resource]) -> list[pulumi.Resource]:
        spec = self._spec
        return [webhooks.declare(self, each, spec.name, spec.namespace, ca, after) for each in spec.webhooks]

    def _deployment(self, placed: Placed, after: Sequence[pulumi.Resource], certificate: str = "") -> Deployment:
        spec = self._spec
        volumes = [pods.files_volume(spec.name)] if spec.files else []
        mounts = [pods.FILES_MOUNT] if spec.files else []
        if spec.webhooks:
            volumes.append(pods.certificate_volume(spec.secret))
            mounts.append({"name": "certificate", "mount_path": spec.certificate_folder})
        pod: core.PodSpecArgsDict = {
            **pods.placed_as_nobody(placed),
            "service_account_name": spec.name,
            "automount_service_account_token": bool(spec.rules),
            "containers": [self._container(process, mounts) for process in spec.processes],
            "volumes": volumes,
        }
        replicas = placed.replicas or spec.replicas
        if replicas > 1:
            pod["affinity"] = pods.apart(spec.app)
            if spec.election_flag:
                placed = placed.model_copy(update={"args": [spec.election_flag, *placed.args]})
        return Deployment(
            **self.named(DEPLOYMENTS, spec.name, spec.namespace, after=after),
            spec={
                "replicas": replicas,
                "selector": {"match_labels": self._selector(after)},
                "template": pods.template(
                    spec.app, overrides.applied(pod, placed), repr([dict(spec.files), certificate])
                ),
            },
        )

    def _selector(self, after: Sequence[pulumi.Resource]) -> pulumi.Input[dict[str, str]]:
        """A Deployment's selector cannot change, so one that has another is deleted just before ours is written.
        Pulumi would do that too, but only if its state has the Deployment."""
        spec = self._spec
        if self._is_relabelled:
            pulumi.log.info(f"Deployment {spec.name} in {spec.namespace} needs a new selector, and so a new Deployment")
        if not self._is_relabelled or pulumi.runtime.is_dry_run():
            return pods.selector(spec.app)

        def once_deleted(_: object) -> dict[str, str]:
            with reported():
                self.site.kube.delete(DEPLOYMENTS, spec.name, spec.namespace)
            return pods.selector(spec.app)

        return pulumi.Output.all(*(each.urn for each in after)).apply(once_deleted)

    def _container(self, process: Process, mounts: list[core.VolumeMountArgsDict]) -> core.ContainerArgsDict:
        spec = self._spec
        env: list[core.EnvVarArgsDict] = [{"name": name, "value": value} for name, value in spec.env.items()]
        container: core.ContainerArgsDict = {
            "name": process.name,
            "image": self.site.image(spec.image),
            "image_pull_policy": "IfNotPresent",
            "command": process.command,
            "env": env,
            "resources": {"requests": {"cpu": f"{MILLICORES // len(spec.processes)}m", "memory": "64Mi"}},
            "security_context": pods.unprivileged(),
            "volume_mounts": mounts,
        }
        if health := process.health:
            container["readiness_probe"] = pods.readiness(health.port, health.ready, health.scheme)
            container["liveness_probe"] = pods.probe(health.port, health.alive, health.scheme, every=20, misses=6)
        return container
