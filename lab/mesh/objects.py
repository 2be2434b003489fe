"""The stand-in's objects, under the names that Istio gives its own."""

import base64
import json

from seatrial import admission
from seatrial.certificates import Authority
from seatrial.kube import Object
from seatrial.lab.addons import deployment
from seatrial.lab.build.images import MESH
from seatrial.lab.mesh.program import COMMAND, CONFIG_FOLDER, INJECT
from seatrial.lab.plan import Plan

NAMESPACE = "istio-system"
NAME = "istiod"
INJECTOR = "istio-sidecar-injector"
LABELS = {"app": NAME}


def _is(key: str, value: str, operator: str = "In") -> Object:
    return {"key": key, "operator": operator, "values": [value]}


def _lacks(key: str) -> Object:
    return {"key": key, "operator": "DoesNotExist"}


_NOT_OPTED_OUT = _is(INJECT, "false", "NotIn")
_UNLABELLED = [_lacks("istio-injection"), _lacks("istio.io/rev")]
# Istio's first table: for each webhook, the namespaces and the pods for which it is called.
SELECTORS = {
    "namespace": ([_is("istio-injection", "enabled")], [_NOT_OPTED_OUT]),
    "rev.namespace": ([_is("istio.io/rev", "default"), _lacks("istio-injection")], [_NOT_OPTED_OUT]),
    "rev.object": (_UNLABELLED, [_NOT_OPTED_OUT, _is("istio.io/rev", "default")]),
    "object": (_UNLABELLED, [_is(INJECT, "true"), _lacks("istio.io/rev")]),
}


def objects(plan: Plan) -> list[Object]:
    authority = Authority.create(NAME)
    pair = authority.issue(NAME, hosts=[f"{NAME}.{NAMESPACE}.svc"])
    metadata = {"name": NAME, "namespace": NAMESPACE, "labels": LABELS}
    config = {"policy": "enabled", "neverInjectSelector": [], "alwaysInjectSelector": []}
    config |= {"image": MESH.reference(), "podRange": plan.pod_range}
    container = {
        "name": "discovery",
        "image": MESH.reference(),
        "command": [*COMMAND, "injector"],
        "resources": {"requests": {"cpu": "100m"}},
        "readinessProbe": {
            "httpGet": {"port": admission.PORT, "scheme": "HTTPS"},
            "periodSeconds": 2,
            "timeoutSeconds": 9,
        },
        "volumeMounts": [
            {"name": "config", "mountPath": CONFIG_FOLDER},
            {"name": "certificate", "mountPath": admission.CERTIFICATE_FOLDER},
        ],
    }
    volumes = [
        {"name": "config", "configMap": {"name": INJECTOR}},
        {"name": "certificate", "secret": {"secretName": NAME}},
    ]
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {**metadata, "name": INJECTOR},
            "data": {"config": json.dumps(config, indent=1)},
        },
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata,
            "stringData": {"tls.crt": pair.certificate, "tls.key": pair.key},
        },
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata,
            "spec": {"selector": LABELS, "ports": [{"port": 443, "targetPort": admission.PORT}]},
        },
        deployment(plan, metadata, 1, {"containers": [container], "volumes": volumes}),
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": INJECTOR},
            "webhooks": [_webhook(name, authority.certificate) for name in SELECTORS],
        },
    ]


def _webhook(name: str, ca: str) -> Object:
    namespaces, pods = SELECTORS[name]
    service = {"name": NAME, "namespace": NAMESPACE, "path": "/inject"}
    return {
        "name": f"{name}.sidecar-injector.istio.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": service, "caBundle": base64.b64encode(ca.encode()).decode()},
        "namespaceSelector": {"matchExpressions": namespaces},
        "objectSelector": {"matchExpressions": pods},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    }
