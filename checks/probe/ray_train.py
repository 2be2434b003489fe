"""The driver of the Ray smoke job: data-parallel training by an actor on each Ray node, then again in one process.

It reports what happened and judges nothing. In float64 the two runs differ only by rounding.
"""

import os
import sys
from typing import Any

import numpy
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from . import POD_VARIABLE

# A share of the data is above 100 kB, so Ray moves it through the object stores, as it does users' data.
ROWS_PER_RANK, FEATURES, HIDDEN, STEPS, RATE = 4096, 4, 8, 40, 0.1
FIRST_LAYER = FEATURES * HIDDEN


class Rank:
    """Two layers with tanh between them, fitted to its share of the data by gradient descent."""

    def __init__(self, data: Any, seed: int) -> None:
        self.inputs, self.targets = data[:, :FEATURES], data[:, FEATURES]
        self.weights = numpy.random.default_rng(seed).normal(scale=0.3, size=FIRST_LAYER + HIDDEN)
        self.losses: list[float] = []

    def get_weights(self) -> Any:
        return self.weights

    def set_weights(self, weights: Any) -> None:
        self.weights = weights

    def gradient(self) -> Any:
        first, second = self.weights[:FIRST_LAYER].reshape(FEATURES, HIDDEN), self.weights[FIRST_LAYER:]
        hidden = numpy.tanh(self.inputs @ first)
        errors = hidden @ second - self.targets
        self.losses.append(float(numpy.mean(errors**2)))
        at_output = 2 * errors / len(errors)
        at_hidden = numpy.outer(at_output, second) * (1 - hidden**2)
        return numpy.concatenate([(self.inputs.T @ at_hidden).ravel(), hidden.T @ at_output])

    def step(self, *gradients: Any) -> None:
        self.weights = self.weights - RATE * sum(gradients) / len(gradients)

    def report(self) -> dict[str, Any]:
        return {"pod": os.environ[POD_VARIABLE], "losses": self.losses, "weights": self.weights.tolist()}


def run(plan: dict[str, Any]) -> dict[str, Any]:
    """By pod, the result of its rank."""
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # a Ray worker cannot import from the zipapp
    ray.init()
    nodes = sorted(node["NodeID"] for node in ray.nodes() if node["Alive"])
    world = len(nodes)
    print(f"waiting for a rank to start on each of {world} Ray nodes", flush=True)
    data, actor = _data(ROWS_PER_RANK * world), ray.remote(Rank)
    # Each rank starts from weights of its own and sees only its share, so only real traffic makes them agree.
    ranks = [
        actor.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote(
            ray.put(data[rank::world].copy()), seed=rank
        )
        for rank, node in enumerate(nodes)
    ]
    start = ranks[0].get_weights.remote()
    ray.get([each.set_weights.remote(start) for each in ranks], timeout=plan["seconds"])
    print(f"{world} ranks have joined", flush=True)
    for _ in range(STEPS):
        gradients = [each.gradient.remote() for each in ranks]
        ray.get([each.step.remote(*gradients) for each in ranks], timeout=plan["seconds"])

    single_process = Rank(data, seed=0)
    for _ in range(STEPS):
        single_process.step(single_process.gradient())
    common = {
        "world_size": world,
        "version": ray.__version__,
        "single_process_weights": single_process.weights.tolist(),
    }
    reports = ray.get([each.report.remote() for each in ranks], timeout=plan["seconds"])
    return {report.pop("pod"): report | common | {"rank": rank} for rank, report in enumerate(reports)}


def _data(rows: int) -> Any:
    """The last column holds the targets."""
    generator = numpy.random.default_rng(1000)
    inputs = generator.normal(size=(rows, FEATURES))
    return numpy.column_stack([inputs, numpy.tanh(inputs @ generator.normal(size=FEATURES))])
