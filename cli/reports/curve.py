"""Where each rank's losses go in a drawing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

LEFT, RIGHT, TOP, BOTTOM = 64, 500, 12, 212
LEVELS = 5


@dataclass(frozen=True)
class Line:
    path: str  # as SVG writes it
    first: float
    last: float
    not_finite: int


@dataclass(frozen=True)
class Curve:
    lines: dict[int, Line]  # by rank
    levels: list[tuple[float, str]]  # the height and label of each grid line
    steps: int


def of(losses: Sequence[Sequence[float]]) -> Curve:
    steps = max(map(len, losses), default=0)
    finite = [loss for rank in losses for loss in rank if math.isfinite(loss)]
    low, high = min([0.0, *finite]), max([0.0, *finite])
    half_span = (high / 2 - low / 2) or 0.5  # the whole may overflow

    def height(loss: float) -> float:
        return round(BOTTOM - (loss / 2 - low / 2) / half_span * (BOTTOM - TOP), 1)

    def line(rank: Sequence[float]) -> Line:
        strokes = []
        for step, loss in enumerate(rank):
            if math.isfinite(loss):
                point = f"{LEFT + step / max(steps - 1, 1) * (RIGHT - LEFT):.1f} {height(loss)}"
                # A stroke of no length draws a dot, so that a point between two gaps is seen.
                strokes.append(f"L{point}" if step and math.isfinite(rank[step - 1]) else f"M{point}h0")
        return Line("".join(strokes), rank[0], rank[-1], len(rank) - len(strokes))

    shares = [level / (LEVELS - 1) for level in range(LEVELS)]
    marked = dict.fromkeys(low * (1 - share) + high * share for share in shares)
    levels = [(height(loss), f"{loss:.3g}") for loss in marked]
    return Curve({index: line(rank) for index, rank in enumerate(losses) if rank}, levels, steps)
