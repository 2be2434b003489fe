"""Istio, with sidecars for every pod that asks for one, and for no training pod that does not."""

from seatrial import products, workloads
from seatrial.components.charts.release import Bundle, Release
from seatrial.settings import Settings


def bundle(settings: Settings) -> Bundle:
    users = settings.mesh.values  # Istio's charts share one set of values
    # Or istiod would change the policy after each install, and the next upgrade would change it back.
    base = {"base": {"validationFailurePolicy": "Fail"}}
    labels = sorted({kind.job_label for kind in workloads.OPERATOR_KINDS if kind.job_label})
    istiod = base | {
        # The chart's own default is a registry that is being shut down.
        "global": {
            "hub": products.istio.ISTIOD_IMAGE.folder(settings.mirror.images),
            "tag": products.istio.ISTIOD_IMAGE.tag,
        },
        "sidecarInjectorWebhook": {
            "neverInjectSelector": [{"matchExpressions": [{"key": key, "operator": "Exists"}]} for key in labels]
        },
    }
    releases = [
        Release("istio-base", products.istio.BASE_CHART, base, users, keep=True),  # it holds the CRDs
        Release("istiod", products.istio.ISTIOD_CHART, istiod, users),
    ]
    return Bundle(products.istio.PRODUCT.namespace, releases, "baseline")
