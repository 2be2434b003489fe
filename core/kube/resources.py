"""Where each kind of object is served."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str

    @classmethod
    def of(cls, api_version: str, kind: str) -> "Resource":
        """For kinds whose plural follows the usual English rules, as all that we use do."""
        singular = kind.lower()
        if singular.endswith("y"):
            return cls(api_version, kind, singular[:-1] + "ies")
        return cls(api_version, kind, singular + ("es" if singular.endswith("s") else "s"))

    @property
    def header(self) -> dict[str, str]:
        return {"apiVersion": self.api_version, "kind": self.kind}

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def group_path(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}"

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{self.group_path}{scope}/{self.plural}" + (f"/{quote(name, safe='')}" if name else "")


CLAIMS = Resource.of("v1", "PersistentVolumeClaim")
CONFIG_MAPS = Resource.of("v1", "ConfigMap")
CRDS = Resource.of("apiextensions.k8s.io/v1", "CustomResourceDefinition")
DAEMON_SETS = Resource.of("apps/v1", "DaemonSet")
DEPLOYMENTS = Resource.of("apps/v1", "Deployment")
ENDPOINT_SLICES = Resource.of("discovery.k8s.io/v1", "EndpointSlice")
EVENTS = Resource.of("v1", "Event")
JOBS = Resource.of("batch/v1", "Job")
MUTATING_WEBHOOKS = Resource.of("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
NAMESPACES = Resource.of("v1", "Namespace")
NETWORK_POLICIES = Resource.of("networking.k8s.io/v1", "NetworkPolicy")
NODES = Resource.of("v1", "Node")
PODS = Resource.of("v1", "Pod")
QUOTAS = Resource.of("v1", "ResourceQuota")
SECRETS = Resource.of("v1", "Secret")
SERVICES = Resource.of("v1", "Service")
STORAGE_CLASSES = Resource.of("storage.k8s.io/v1", "StorageClass")
VALIDATING_WEBHOOKS = Resource.of("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
