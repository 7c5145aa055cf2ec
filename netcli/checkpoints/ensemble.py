"""What a checkpoint records of an ensemble."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt, PositiveInt

from netcli.data import Preprocessor
from netcli.model.ensemble import Network


class MemberRecord(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True)

    check: NonNegativeInt = 0  # the one at which it scored best, from 1
    step: NonNegativeInt = 0  # of each of its folds' networks, at that check
    score: FiniteFloat | None = None  # the monitored metric there, on the held-out rows
    train_loss: FiniteFloat = 0.0  # over the steps since the check before that
    has_diverged: bool = False
    is_left_out: bool = False  # as the run that this one started from dropped it; from format 6
    weight: Annotated[float, Field(ge=0, le=1)] = 0.0
    refits: tuple[PositiveInt, ...] = ()  # the numbers of its refitted networks


class EnsembleRecord(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True)

    members: dict[str, MemberRecord]
    folds: int = Field(ge=1, le=100)
    is_finished: bool = False
    refitted_rows: NonNegativeInt = 0  # the held-out rows that the refitted networks learned from
    tested_encoders: Preprocessor | None = None  # if those rows changed the target statistics

    @property
    def networks(self) -> tuple[Network, ...]:
        """The networks that predict, in the members' order. Refits replace a member's folds."""
        networks = []
        for name, member in self.members.items():
            numbers = (member.refits or range(1, self.folds + 1)) if member.weight else ()
            networks += [
                Network(member=name, number=at, weight=member.weight / len(numbers))
                for at in numbers
            ]
        return tuple(networks)

    def as_tested(self) -> "EnsembleRecord":
        """Return the ensemble as it was before it learned from any held-out row."""
        if not self.refitted_rows:
            return self
        members = {name: x.model_copy(update={"refits": ()}) for name, x in self.members.items()}
        return EnsembleRecord(members=members, folds=self.folds, is_finished=self.is_finished)
