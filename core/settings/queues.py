"""The queues, and what the teams' shares come to once they borrow and lend."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from seatrial.settings.base import Placed
from seatrial.settings.team import Team


class Queues(Placed):
    spare_gpus: Annotated[int, Field(ge=0, strict=True)] = 0
    """GPUs that are no team's share, and that any team may borrow."""
    start_minutes: Annotated[int, Field(ge=1, strict=True)] | None = None
    """An admitted job whose pods are not all ready by then goes back into its queue. By default there is no limit."""

    @model_validator(mode="after")
    def _has_effect(self) -> Self:
        if self.mode == "existing" and (self.spare_gpus or self.start_minutes):
            raise ValueError("spareGpus and startMinutes would have no effect: an `existing` Kueue is never written to")
        return self

    def gpu_ceiling(self, name: str, teams: Mapping[str, Team]) -> int | None:
        """The most GPUs that a team can hold: its share, and all that it may borrow. None if it has no limit."""
        team = teams[name]
        if team.gpus is None or not self.installed:
            return team.gpus
        borrowed = self.spare_gpus + sum(_lent(other) for key, other in teams.items() if key != name)
        if team.borrow_gpus is not None:
            borrowed = min(borrowed, team.borrow_gpus)
        return team.gpus + borrowed


def _lent(team: Team) -> int:
    if team.lend_gpus is not None:
        return team.lend_gpus
    return team.gpus or 0
