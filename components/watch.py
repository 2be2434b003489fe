"""`seatrial watch` in a pod, with its rights, its evidence and a Service for its metrics."""

from collections.abc import Sequence

import pulumi
from pulumi_kubernetes.apps.v1 import Deployment
from pulumi_kubernetes.core import v1 as core
from pulumi_kubernetes.rbac.v1 import SubjectArgs

from seatrial.components import access, pods, watch_pod, watch_rights
from seatrial.components.part import Part
from seatrial.components.site import ObjectRef, Site
from seatrial.errors import UsageError, suggest
from seatrial.kube import CLAIMS, DEPLOYMENTS, NAMESPACES, SERVICES, STORAGE_CLASSES
from seatrial.kube.objects import name_of
from seatrial.kube.storage import default_class
from seatrial.products.watcher import EVIDENCE_CLAIM, METRICS_PORT, NAME, NAMESPACE
from seatrial.settings import Settings

SCRAPE_ANNOTATIONS = {"prometheus.io/scrape": "true", "prometheus.io/port": str(METRICS_PORT)}


class Watcher(Part):
    def __init__(self, name: str, site: Site, settings: Settings, opts: pulumi.ResourceOptions) -> None:
        """Declare it after the other parts: its roles lie in their namespaces, and its first check tests them."""
        after = list(site.parts)
        pod = watch_pod.pod(settings)
        super().__init__(name, site, opts, "watch")
        # No team has a right there, so none can reach another's evidence.
        home = [self.own_namespace(NAMESPACE, "restricted")]
        needs = [*after, *access.account(self, NAME, NAMESPACE, home, ()), *self._grant(settings, [*home, *after])]
        if settings.watch.evidence.volume == "claim":
            needs.append(self._claim(settings, [*home, *after]))
        labels = pods.selector(NAME)
        core.Service(
            **self.named(
                SERVICES, NAME, NAMESPACE, labels=labels, annotations=SCRAPE_ANNOTATIONS, after=home, wait=False
            ),
            spec={"selector": labels, "ports": [{"name": "metrics", "port": METRICS_PORT}]},
        )
        Deployment(
            **self.named(DEPLOYMENTS, NAME, NAMESPACE, after=needs),
            spec={
                "replicas": 1,
                "selector": {"match_labels": labels},
                "strategy": {"type": "Recreate"},  # two at once would both post each Event
                "template": pods.template(NAME, pod),
            },
        )
        self.register_outputs({})

    def _grant(self, settings: Settings, after: Sequence[pulumi.Resource]) -> list[pulumi.Resource]:
        for namespace in settings.watch.followed(settings.teams):
            if not self._will_exist(namespace):
                raise UsageError(f"seatrial:watch is to follow the namespace {namespace}, which does not exist")
        account = SubjectArgs(kind="ServiceAccount", name=NAME, namespace=NAMESPACE)
        return [
            access.grant(self, role, rules, account, namespace or None, after)
            for (role, namespace), rules in watch_rights.roles(settings).items()
            if not namespace or self._will_exist(namespace)
        ]

    def _will_exist(self, namespace: str) -> bool:
        ref = ObjectRef(NAMESPACES, namespace, None)
        return self.site.is_declared(ref) or self.site.live(ref) is not None

    def _claim(self, settings: Settings, after: Sequence[pulumi.Resource]) -> pulumi.Resource:
        """Not awaited: some classes bind a claim only when its pod comes."""
        evidence = settings.watch.evidence
        live = self.site.live(ObjectRef(CLAIMS, EVIDENCE_CLAIM, NAMESPACE))
        if live:
            storage_class = live["spec"].get("storageClassName")
            if evidence.storage_class not in (None, storage_class):
                raise UsageError(
                    f"the claim {EVIDENCE_CLAIM} in {NAMESPACE} has the class {storage_class}, which cannot change: "
                    "set seatrial:watch.evidence.storageClass back, or run `up` with an emptyDir and delete the claim"
                )
        else:
            storage_class = self._storage_class(settings)
        spec: core.PersistentVolumeClaimSpecArgsDict = {
            "access_modes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": evidence.size}},
        }
        if storage_class:
            spec["storage_class_name"] = storage_class
        identity = self.named(CLAIMS, EVIDENCE_CLAIM, NAMESPACE, after=after, keep=True, wait=False)
        return core.PersistentVolumeClaim(**identity, spec=spec)

    def _storage_class(self, settings: Settings) -> str:
        """With a class that is not there, `up` would wait ten minutes for a pod that cannot start."""
        known = [name_of(each) for each in self.site.kube.items(STORAGE_CLASSES)]
        if settings.storage.installed and settings.storage.class_name:
            known.append(settings.storage.class_name)
        chosen = settings.watch.evidence.storage_class or default_class(self.site.kube)
        if not chosen or chosen not in known:
            lack = f"has no storage class {chosen}" if chosen else "has no default storage class"
            raise UsageError(
                f"seatrial:watch.evidence.storageClass: the cluster {lack}; {suggest(chosen or '', known)}"
            )
        return chosen
