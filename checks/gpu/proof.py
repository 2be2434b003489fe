"""The result that checks/probe/proof.py prints in a pod that has GPUs."""

from typing import NotRequired

from typing_extensions import TypedDict


class DriverError(TypedDict):
    call: str  # the driver's function that failed
    name: str
    detail: str


class GpuProof(TypedDict):
    """Of one GPU. What comes after the step that failed is missing."""

    index: int
    ok: bool
    uuid: NotRequired[str]
    name: NotRequired[str]
    memory_mib: NotRequired[int]
    capability: NotRequired[float]
    free_mib: NotRequired[int]
    steps: NotRequired[int]
    first_loss: NotRequired[float]
    last_loss: NotRequired[float]
    error: NotRequired[DriverError]


class Proof(TypedDict):
    ok: bool
    driver: str | None
    cuda: str | None
    gpus: list[GpuProof]
    seconds: float
    error: NotRequired[DriverError]  # one that came before any GPU was tried
