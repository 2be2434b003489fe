"""Whether a site takes its images from a mirror of which we were not told, or from one that wants a login."""

import re
from collections import Counter

from seatrial import products
from seatrial.checks.harness import reads
from seatrial.checks.harness.limits import ANY_MIRROR, met
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.kube import PODS

DOCKER_HUB = "docker.io"
PUBLIC = re.compile(r"(docker|ghcr|quay|nvcr|(.+\.)?k8s|(k8s\.)?gcr)\.io(/|$)")
NO_LOGIN = re.compile("(?i)unauthorized|authorization failed|no basic auth|access denied|authentication required")


def require_access(run: Run, namespace: str, image: str, message: str) -> None:
    """For an image that a node has failed to pull. Raises `Limited` if it is ours, and a flag may be all it takes."""
    if image not in map(run.image, (products.python.IMAGE, products.pytorch.IMAGE, products.kuberay.RAY_IMAGE)):
        return
    if not run.mirror and _may_have_a_mirror(run):
        cause, flag = f"{image} cannot be pulled, and the cluster may have a mirror", _mirror_flag(run)
    elif run.mirror and NO_LOGIN.search(message) and not run.settings.check.pull_secret:
        cause, flag = f"{run.mirror} wants a login for our images", "--pull-secret NAME"
    elif run.settings.check.image_mirror:
        cause, flag = f"no node can pull {image}", ANY_MIRROR
    else:
        return
    if not _runs_somewhere(run, namespace, image):  # else it is that node's fault
        raise met(run.limits, {"cause": cause, "said": message, "flags": [flag]})


def foresee(run: Run) -> None:
    """A run whose pods were refused has pulled nothing. This spares the next one from stopping at the pull."""
    if run.mirror or not run.limits or not _is_sealed(run) or _mirror_flag(run) in str(run.limits):
        return
    if not _runs_somewhere(run, run.namespace, run.image(products.python.IMAGE)):
        said = f"our images are on {DOCKER_HUB}, and no running pod has one from a public registry"
        run.limits.append(
            {"cause": "the nodes probably pull from a mirror", "said": said, "flags": [_mirror_flag(run)]}
        )


def _may_have_a_mirror(run: Run) -> bool:
    folders = _folders(run)
    avoids_hub = bool(folders) and not any(folder.startswith(DOCKER_HUB) for folder in folders)
    return avoids_hub or ("mirror" not in run.settings.model_fields_set and run.shared(reads.facts_are_hidden))


def _is_sealed(run: Run) -> bool:
    return bool(_folders(run)) and not any(map(PUBLIC.match, _folders(run)))


def _mirror_flag(run: Run) -> str:
    return f"--image-mirror {_folders(run).most_common(1)[0][0]}" if _is_sealed(run) else ANY_MIRROR


def _folders(run: Run) -> Counter[str]:
    """Where the running pods' images come from."""
    running = (pod for pod in run.shared(reads.all_pods) or [] if pod["status"]["phase"] == "Running")
    folders = (each["image"].rpartition("/")[0] for pod in running for each in pod["spec"]["containers"])
    return Counter(each if re.search("[.:]", each.partition("/")[0]) else DOCKER_HUB for each in folders)


def _runs_somewhere(run: Run, namespace: str, image: str) -> bool:
    ours = if_allowed(lambda: run.kube.items(PODS, namespace, labels=run.space(namespace).selector())) or []
    same = (pod for pod in ours if pod["spec"]["containers"][0]["image"] == image)
    return any(status.get("imageID") for pod in same for status in pod["status"].get("containerStatuses", []))
