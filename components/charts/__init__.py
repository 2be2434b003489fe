"""The parts that come as Helm charts. Each module gives the releases of one, with our values."""

from seatrial.components.charts import calico, gpu_operator, istio, nfs, rook
from seatrial.components.charts.release import Bundle, Charted, Release

__all__ = ["BUNDLES", "Bundle", "Charted", "Release"]

BUNDLES = {
    "calico": calico.bundle,
    "gpu-operator": gpu_operator.bundle,
    "istio": istio.bundle,
    "nfs": nfs.bundle,
    "rook": rook.bundle,
}
