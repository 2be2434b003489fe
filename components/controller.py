"""A controller: its CRDs, rights, Deployment and admission webhooks. Every operator is one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi
from pulumi_kubernetes.admissionregistration import v1 as admission
from pulumi_kubernetes.apps.v1 import Deployment
from pulumi_kubernetes.core import v1 as core

from seatrial import catalog
from seatrial.components import access, crds, pods
from seatrial.components.access import Rule
from seatrial.components.part import Part, tolerations
from seatrial.components.site import Site
from seatrial.kube import CONFIG_MAPS, DEPLOYMENTS, SECRETS, SERVICES, Resource
from seatrial.settings import Placed

FILES_FOLDER = "/etc/seatrial"
CERTIFICATE_FOLDER = "/tmp/k8s-webhook-server/serving-certs"
WEBHOOK_PORT = 9443
HEALTH_PORT = 8081


@dataclass(frozen=True)
class Webhook:
    name: str
    path: str
    resource: Resource
    operations: tuple[str, ...] = ("CREATE", "UPDATE")


@dataclass(frozen=True)
class ControllerSpec:
    name: str  # of its account, Deployment and Service
    namespace: str
    image: catalog.Image
    command: Sequence[str]
    rules: Sequence[Rule]
    local_rules: Sequence[Rule] = ()  # in its own namespace only
    crds: Sequence[catalog.File] = ()
    files: Mapping[str, str] = field(default_factory=dict)  # put in FILES_FOLDER
    webhooks: Sequence[Webhook] = ()
    webhook_configuration: str = ""
    certificate_secret: str = ""  # which the controller fills


class Controller(Part):
    def __init__(
        self, spec: ControllerSpec, site: Site, placed: Placed, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__(spec.name, site, opts)
        self._spec = spec
        home = [self.own_namespace(spec.namespace, "baseline")]
        needs = [
            *crds.declare(self, spec.crds),
            *access.account(self, spec.name, spec.namespace, home, spec.rules, spec.local_rules),
        ]
        if spec.files:
            identity = self.named(CONFIG_MAPS, spec.name, spec.namespace, after=home)
            needs.append(core.ConfigMap(**identity, data=spec.files))
        if spec.webhooks:
            needs += self._webhooks(home)
        self.deployment = Deployment(
            **self.named(DEPLOYMENTS, spec.name, spec.namespace, after=needs),
            spec={
                "selector": {"match_labels": pods.selector(spec.name)},
                "template": pods.template(spec.name, self._pod(placed), spec.files),
            },
        )
        self.register_outputs({})

    def _webhooks(self, home: Sequence[pulumi.Resource]) -> list[pulumi.Resource]:
        """The certificate and each caBundle are the controller's to write, so they are not declared."""
        spec = self._spec
        secret = core.Secret(
            **self.named(SECRETS, spec.certificate_secret, spec.namespace, after=home, ignore=["data"])
        )
        service = core.Service(
            **self.named(SERVICES, spec.name, spec.namespace, after=home, wait=False),
            spec={"selector": pods.selector(spec.name), "ports": [{"port": 443, "target_port": WEBHOOK_PORT}]},
        )
        kind = Resource.of("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
        configuration = admission.ValidatingWebhookConfiguration(
            **self.named(kind, spec.webhook_configuration, after=[service]),
            webhooks=[self._webhook(webhook) for webhook in spec.webhooks],
        )
        return [secret, configuration]

    def _webhook(self, webhook: Webhook) -> admission.ValidatingWebhookArgsDict:
        resource = webhook.resource
        return {
            "name": webhook.name,
            "admission_review_versions": ["v1"],
            "side_effects": "None",
            "failure_policy": "Fail",
            "client_config": {
                "service": {"name": self._spec.name, "namespace": self._spec.namespace, "path": webhook.path}
            },
            "rules": [
                {
                    "api_groups": [resource.group],
                    "api_versions": [resource.api_version.rpartition("/")[2]],
                    "resources": [resource.plural],
                    "operations": webhook.operations,
                }
            ],
        }

    def _pod(self, placed: Placed) -> core.PodSpecArgsDict:
        spec = self._spec
        volumes: list[core.VolumeArgsDict] = []
        mounts: list[core.VolumeMountArgsDict] = []
        if spec.files:
            volumes.append({"name": "files", "config_map": {"name": spec.name}})
            mounts.append({"name": "files", "mount_path": FILES_FOLDER})
        if spec.webhooks:
            volumes.append({"name": "certificate", "secret": {"secret_name": spec.certificate_secret}})
            mounts.append({"name": "certificate", "mount_path": CERTIFICATE_FOLDER})
        container: core.ContainerArgsDict = {
            "name": spec.name,
            "image": self.site.image(spec.image),
            "command": spec.command,
            "env": [pods.own_field("MY_POD_NAMESPACE", "namespace")],
            "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
            "security_context": pods.unprivileged(),
            "volume_mounts": mounts,
            # Every second, because `up` waits for it; only many misses in a row count against it.
            "readiness_probe": _probe("/readyz", every=1, misses=15),
            "liveness_probe": _probe("/healthz", every=20, misses=6),
        }
        return {
            "service_account_name": spec.name,
            "security_context": pods.as_nobody(),
            "node_selector": {**pods.LINUX, **placed.node_selector},
            "tolerations": tolerations(placed),
            "termination_grace_period_seconds": 10,
            "containers": [container],
            "volumes": volumes,
        }


def _probe(path: str, *, every: int, misses: int) -> core.ProbeArgsDict:
    return {
        "http_get": {"path": path, "port": HEALTH_PORT},
        "period_seconds": every,
        "timeout_seconds": 3,
        "failure_threshold": misses,
    }
