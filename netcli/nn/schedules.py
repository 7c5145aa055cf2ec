"""Learning rate schedules, each a factor that the training step computes from its step count.

Lengths are run-time settings, so changing the length of a run needs no recompilation.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from netcli import ops
from netcli.graph import Array, Node
from netcli.nn.declare import Doc, schedule
from netcli.nn.initialisers import filled
from netcli.nn.scope import Scope

Unit = Annotated[Literal["epochs", "steps"], Doc("What to count, from the start of the run.")]
Fraction = Annotated[float, Field(gt=0, le=1)]
DecayFactor = Annotated[Fraction, Doc("What each decay multiplies the rate by.")]
MinRate = Annotated[NonNegativeFloat, Doc("The rate falls no lower than this.")]


@dataclass(frozen=True, eq=False)
class Schedule:
    """A factor on the learning rate.

    `on_epoch_end` takes the run's arrays and the monitored value, for which lower is better.
    """

    factor: Node
    on_epoch_end: Callable[[Mapping[str, Array], float], None] | None = None


@dataclass(frozen=True)
class Clock:
    """The length and base rate of a run. `total_steps` includes the `warmup` steps."""

    scope: Scope
    total_steps: int
    steps_in_epoch: int
    lr: float
    warmup: int = 0

    def steps_in(self, unit: Unit) -> int:
        return self.steps_in_epoch if unit == "epochs" else 1

    def length_in(self, unit: Unit) -> int:
        """Return the length of the whole run in `unit`, rounded up."""
        return max(1, math.ceil(self.total_steps / self.steps_in(unit)))

    def periods_done(self, length: int, unit: Unit) -> Node:
        steps = self.scope.setting("period", length * self.steps_in(unit))
        return self.scope.steps_done // ops.astype(steps, np.int64)

    def fraction_left(self, name: str, first: float, last: float) -> Node:
        """Return 1 until step `first`, then fall linearly to 0 at step `last`."""
        scope = self.scope.within(name)
        length = scope.setting("length", max(last - first, 1e-9))  # if empty, it ends at once
        return ops.clip((scope.setting("last", last) - scope.steps_done) / length, 0, 1)

    def min_factor(self, min_lr: float) -> float:
        return min(min_lr / self.lr, 1)


def with_warmup(clock: Clock, make: Callable[[Clock], Schedule]) -> Schedule:
    """Return the schedule `make(clock)`, multiplied by a linear warm-up."""
    made, scope = make(clock), clock.scope
    warmup_factor = (scope.steps_done + 1) / scope.setting("warmup", max(clock.warmup, 1))
    return Schedule(ops.minimum(warmup_factor, 1) * made.factor, made.on_epoch_end)


def _step_decay(clock: Clock, cuts: Node, factor: float) -> Schedule:
    # Float32 holds the logarithm of a factor such as 0.99999 far better than the factor.
    return Schedule(ops.exp(cuts * clock.scope.setting("log_factor", math.log(factor))))


def _cosine_ramp(fraction: Node) -> Node:
    """Rise from 0 to 1 along half a cosine wave, as `fraction` goes from 0 to 1."""
    return ops.square(ops.sin(math.pi / 2 * fraction))


def _interpolate(low: Node | float, high: Node | float, fraction: Node) -> Node:
    return fraction * high + (1 - fraction) * low


def _anneal(clock: Clock, min_lr: float, curve: Callable[[Node], Node]) -> Schedule:
    lowest = clock.scope.setting("lowest", clock.min_factor(min_lr))
    left = clock.fraction_left("fall", clock.warmup, clock.total_steps)
    return Schedule(_interpolate(lowest, 1, curve(left)))


@schedule
def constant(clock: Clock, /) -> Schedule:
    """The same rate throughout."""
    return Schedule(ops.ones((), clock.scope.dtype))


@schedule
def step(
    clock: Clock,
    /,
    every: Annotated[PositiveInt | None, Doc("By default a third of the run.")] = None,
    factor: DecayFactor = 0.1,
    unit: Unit = "epochs",
) -> Schedule:
    """Multiply the rate by `factor` at regular intervals."""
    every = every or math.ceil(clock.length_in(unit) / 3)
    return _step_decay(clock, clock.periods_done(every, unit), factor)


@schedule
def multi_step(
    clock: Clock,
    /,
    milestones: Annotated[
        Annotated[list[PositiveInt], Field(min_length=1)] | None,
        Doc("When to decay. By default after a half and three quarters of the run."),
    ] = None,
    factor: DecayFactor = 0.1,
    unit: Unit = "epochs",
) -> Schedule:
    """Multiply the rate by `factor` at each milestone."""
    milestones = milestones or [
        math.ceil(clock.length_in(unit) * fraction) for fraction in (0.5, 0.75)
    ]
    done, scope = clock.periods_done(1, unit), clock.scope
    passed = [done >= scope.setting(f"milestone_{n}", each) for n, each in enumerate(milestones)]
    return _step_decay(clock, ops.sum(ops.stack(passed)), factor)


@schedule
def exponential(
    clock: Clock,
    /,
    factor: Annotated[
        Fraction | None, Doc("By default the run ends at a hundredth of `lr`.")
    ] = None,
    unit: Unit = "epochs",
) -> Schedule:
    """Multiply the rate by `factor` after every epoch, or every step."""
    return step(clock, 1, factor or 0.01 ** (1 / clock.length_in(unit)), unit)


@schedule
def cosine(clock: Clock, /, min_lr: MinRate = 0.0) -> Schedule:
    """Fall to `min_lr` along half a cosine wave (Loshchilov and Hutter, 2017)."""
    return _anneal(clock, min_lr, _cosine_ramp)


@schedule
def cosine_cycles(
    clock: Clock,
    /,
    cycles: Annotated[int, Field(ge=1, le=20), Doc("How many times to rise and fall.")] = 4,
) -> Schedule:
    """Rise from 0 to `lr` and back, in cycles that double in length (Holzmüller et al., 2024)."""
    done = 1 - clock.fraction_left("cycles", -1, clock.total_steps)
    phase = ops.log2(1 + clock.scope.setting("first_cycles", 2**cycles - 1) * done)
    return Schedule(_cosine_ramp(2 * phase))


@schedule
def linear(clock: Clock, /, min_lr: MinRate = 0.0) -> Schedule:
    """Fall to `min_lr` along a straight line."""
    return _anneal(clock, min_lr, ops.identity)


@schedule
def one_cycle(
    clock: Clock,
    /,
    rise: Annotated[float, Field(gt=0, lt=1), Doc("The fraction of the run spent rising.")] = 0.3,
    start: Annotated[Fraction, Doc("The first rate, relative to `lr`.")] = 0.04,
    end: Annotated[float, Field(ge=0, le=1), Doc("The last rate, relative to `lr`.")] = 4e-6,
) -> Schedule:
    """Rise to `lr` and fall far below it, along cosine waves (Smith and Topin, 2019)."""
    peak = clock.warmup + rise * max(clock.total_steps - clock.warmup, 0) - 1
    to_rise = _cosine_ramp(clock.fraction_left("rise", clock.warmup, peak))
    to_fall = _cosine_ramp(clock.fraction_left("fall", peak, clock.total_steps - 1))
    rising = _interpolate(1, clock.scope.setting("start", start), to_rise)
    return Schedule(_interpolate(clock.scope.setting("end", end), rising, to_fall))


@schedule
def reduce_on_plateau(
    clock: Clock,
    /,
    patience: Annotated[NonNegativeInt, Doc("Epochs without improvement to allow.")] = 3,
    factor: DecayFactor = 0.5,
    min_lr: MinRate = 0.0,
    threshold: Annotated[NonNegativeFloat, Doc("The smallest relative gain that counts.")] = 1e-4,
) -> Schedule:
    """Multiply the rate by `factor` whenever the monitored metric stops improving."""
    scope = clock.scope.within("plateau")
    starts = {"factor": 1.0, "best": float(np.finfo(scope.dtype).max), "waited": 0.0}
    states = {name: scope.state(name, (), filled(value)) for name, value in starts.items()}

    def on_epoch_end(arrays: Mapping[str, Array], value: float) -> None:
        current, best, waited = (arrays[state.attributes["name"]] for state in states.values())
        # Rounded as `best` was, or one value seen twice could pass for progress.
        rounded = float(scope.dtype.type(value))
        if rounded < float(best) - threshold * abs(float(best)):
            best[...], waited[...] = rounded, 0
        elif waited < patience:
            waited[...] += 1
        else:
            current[...], waited[...] = max(float(current) * factor, clock.min_factor(min_lr)), 0

    return Schedule(states["factor"], on_epoch_end)
