"""What an operator refuses, or what makes the pods that it creates invalid."""

import re
from collections.abc import Iterator

from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.report.wording import listed
from seatrial.checks.spec.spec import IMAGE_PLACEHOLDER, PLACEHOLDER, SPEC, Spec
from seatrial.errors import suggest
from seatrial.quantities import quantity
from seatrial.workloads import Object, Path, Role

YAML_WORDS = ("y", "yes", "true", "on", "n", "no", "false", "off", "null")  # these are strings only in quotes


@rule("job.bad-name", SPEC, owner="job")
def bad_name(spec: Spec) -> Iterator[Claim]:
    """A job has no name, or one from which no host name can be made for its pods."""
    path, name = ("metadata", "name"), spec.name
    if not name and not spec.metadata.get("generateName"):
        yield spec.claim(
            path, summary="The job has no name.", fix="Give it one:", snippet="name: my-job", confidence="certain"
        )
    if not name or PLACEHOLDER.search(name):
        return
    suffix = max((len(spec.kind.name_suffix(spec.job, role)) for role in spec.roles), default=0)
    longest = spec.kind.longest_name - suffix
    if len(name) > longest or not re.fullmatch(spec.kind.name_form(spec.job), name):
        yield spec.claim(
            path,
            summary=f"The name {name} cannot be used in the host names of the job's pods.",
            fix=f"Use at most {longest} lower-case letters, digits and hyphens, and begin with a letter:",
            snippet=f"name: {_valid_name(name, longest)}",
            confidence="certain",
        )


def _valid_name(name: str, longest: int) -> str:
    valid = re.sub(r"[^a-z0-9]+", "-", name.lower()).lstrip("-0123456789")[:longest].rstrip("-") or "my-job"
    return f'"{valid}"' if valid in YAML_WORDS else valid


@rule("job.placeholder", SPEC, owner="job")
def placeholder(spec: Spec) -> Iterator[Claim]:
    """A name, an image or a claim's name still holds a template's placeholder."""
    names: list[tuple[Path, str | None]] = [
        (("metadata", key), spec.metadata.get(key)) for key in ("name", "namespace")
    ]
    for role in spec.roles:
        for index, volume in enumerate(role.pod.get("volumes") or []):
            claim_name = (volume.get("persistentVolumeClaim") or {}).get("claimName")
            names.append(((*role.path, "spec", "volumes", index, "persistentVolumeClaim", "claimName"), claim_name))
    for path, value in (*names, *spec.kind.images(spec.job)):
        is_image = path[-1] == "image"
        if value and (PLACEHOLDER.search(value) or (is_image and IMAGE_PLACEHOLDER.search(value))):
            yield spec.claim(
                path,
                summary=f"The {path[-1]} holds a placeholder.",
                fix="Fill it in, or lint what the template renders: envsubst <FILE | seatrial lint -",
                confidence="certain",
            )


@rule("job.bad-roles", SPEC, owner="job")
def bad_roles(spec: Spec) -> Iterator[Claim]:
    """A job lacks a role that its kind needs, has one that it does not know, or has the wrong number of one."""
    for problem in spec.kind.role_problems(spec.job):
        yield spec.report(problem, confidence="certain")


@rule("job.container-name", SPEC, owner="job")
def container_name(spec: Spec) -> Iterator[Claim]:
    """No container has the name that the kind requires. The job is refused, or its ranks are never configured."""
    if not spec.kind.needs_container_name:
        return
    wanted = spec.kind.container
    for role in spec.roles:
        names = [container.get("name", "") for container in role.pod.get("containers") or []]
        if names and wanted not in names:
            yield spec.claim(
                (*role.path, "spec", "containers", 0, "name"),
                summary=f"The {role.name} of a {spec.kind.kind} needs a container called {wanted}, and has "
                f"{listed(names)}.",
                fix="Rename the one that trains:",
                snippet=f"name: {wanted}",
                confidence="certain",
            )


@rule("job.invalid-pod", SPEC, owner="job")
def invalid_pod(spec: Spec) -> Iterator[Claim]:
    """The job may be accepted, and its pods never are: an image or a volume is missing, or its resources conflict."""
    for role, path, container in spec.kind.containers(spec.job):
        if not container.get("image"):
            summary = f"The container {container.get('name')} has no image."
            yield spec.claim(path, summary=summary, fix="Give it one, under `image`.", confidence="certain")
        yield from _missing_volumes(spec, role, path, container)
        yield from _conflicting_resources(spec, path, container.get("resources") or {})


def _missing_volumes(spec: Spec, role: Role, path: Path, container: Object) -> Iterator[Claim]:
    volumes = [volume.get("name", "") for volume in role.pod.get("volumes") or []]
    for index, mount in enumerate(container.get("volumeMounts") or []):
        name = mount.get("name")
        if name and name not in volumes and not spec.kind.may_add_volume(spec.job, name):
            other = f", or correct the name: {suggest(name, volumes)}" if volumes else "."
            yield spec.claim(
                (*path, "volumeMounts", index, "name"),
                summary=f"The pod has no volume {name} to mount.",
                fix=f"Add it to the pod's volumes{other}",
                confidence="likely",  # a webhook may add it
            )


def _conflicting_resources(spec: Spec, path: Path, resources: Object) -> Iterator[Claim]:
    limits = resources.get("limits") or {}
    for name, request in (resources.get("requests") or {}).items():
        limit, place = limits.get(name), (*path, "resources", "requests", name)
        is_device = "/" in name and "kubernetes.io/" not in name
        if is_device and (limit is None or quantity(limit) != quantity(request)):
            amounts = ", ".join(f"{key}: {amount}" for key, amount in (limits | {name: request}).items())
            yield spec.claim(
                place,
                summary=f"The request for {name} needs a limit that equals it.",
                fix="Write:",
                snippet=f"limits: {{{amounts}}}",
                confidence="certain",
            )
        elif limit is not None and quantity(request) > quantity(limit):
            yield spec.claim(
                place,
                summary=f"The request for {name}, {request}, is above its limit, {limit}.",
                fix="Lower the request, or raise the limit.",
                confidence="certain",
            )


@rule("job.conflicting-fields", SPEC, owner="job")
def conflicting_fields(spec: Spec) -> Iterator[Claim]:
    """Fields of a job contradict each other, or name a part that it does not have."""
    for problem in spec.kind.conflicts(spec.job):
        yield spec.report(problem, confidence="certain")
