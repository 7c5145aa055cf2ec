"""Schedules against PyTorch's, and against rates recorded from it for where it is missing."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from netcli.graph import Program
from netcli.nn.declare import SCHEDULES
from netcli.nn.schedules import Clock, with_warmup
from netcli.nn.scope import Scope, VariableRegistry

LR, EPOCHS, STEPS_IN_EPOCH = 0.2, 12, 3
STEPS = EPOCHS * STEPS_IN_EPOCH
MONITORED = [5, 4, 4, 4.5, 3, 2.9, 2.99, np.nan, 3, 3, 3, 1]
PLATEAU = {"patience": 1, "factor": 0.5, "min_lr": 0.02, "threshold": 0.05}

# Our arguments, then PyTorch's scheduler and its arguments.
BY_EPOCH = {
    "step": ({}, "StepLR", {"step_size": 4}),
    "multi_step": ({}, "MultiStepLR", {"milestones": [6, 9]}),
    "exponential": ({}, "ExponentialLR", {"gamma": 0.01 ** (1 / EPOCHS)}),
    "reduce_on_plateau": (PLATEAU, "ReduceLROnPlateau", PLATEAU),
}
BY_STEP = {
    "constant": ({}, "ConstantLR", {"factor": 1}),
    "step by steps": ({"every": 5, "unit": "steps"}, "StepLR", {"step_size": 5}),
    "multi_step by steps": (
        {"milestones": [20, 3, 7], "factor": 0.3, "unit": "steps"},
        "MultiStepLR",
        {"milestones": [3, 7, 20], "gamma": 0.3},
    ),
    "exponential by steps": ({"factor": 0.9, "unit": "steps"}, "ExponentialLR", {"gamma": 0.9}),
    "cosine": ({"min_lr": 0.01}, "CosineAnnealingLR", {"T_max": STEPS, "eta_min": 0.01}),
    "linear": (
        {"min_lr": 0.01},
        "LinearLR",
        {"start_factor": 1, "end_factor": 0.01 / LR, "total_iters": STEPS},
    ),
    "one_cycle": ({}, "OneCycleLR", {"max_lr": LR, "total_steps": STEPS, "cycle_momentum": False}),
}
CASES = BY_EPOCH | BY_STEP

SAMPLED = [5, 20, 35]
RECORDED = {  # from PyTorch 2.13, at those steps
    "step": [0.2, 0.02, 0.002],
    "multi_step": [0.2, 0.02, 0.002],
    "exponential": [0.136258414, 0.02, 0.00293559854],
    "reduce_on_plateau": [0.2, 0.1, 0.02],
    "constant": [0.2, 0.2, 0.2],
    "step by steps": [0.02, 2e-05, 2e-08],
    "multi_step by steps": [0.06, 0.0054, 0.0054],
    "exponential by steps": [0.118098, 0.0243153309, 0.00500631101],
    "cosine": [0.19109924, 0.0885034231, 0.0103615037],
    "linear": [0.173611111, 0.0944444444, 0.0152777778],
    "one_cycle": [0.107076951, 0.1294758, 8e-07],
}


def build(name, arguments, dtype="float64", **changes):
    clock = replace(
        Clock(Scope(VariableRegistry(), np.dtype(dtype)), STEPS, STEPS_IN_EPOCH, LR), **changes
    )
    return clock, with_warmup(clock, functools.partial(SCHEDULES[name], **arguments))


def rates(backend, name, arguments, monitored=MONITORED, **changes):
    """The rate of every step in a run."""
    clock, schedule = build(name, arguments, **changes)
    assert (schedule.factor.shape, schedule.factor.dtype) == ((), clock.scope.dtype)
    (program,) = backend.compile([Program([schedule.factor])])
    arrays, found = clock.scope.variables.initial_arrays(0), []
    for step in range(clock.total_steps):
        found.append(LR * float(program.run(arrays | {"progress/steps": np.array(step)})[0]))
        if schedule.on_epoch_end and (step + 1) % STEPS_IN_EPOCH == 0:
            # Built afresh, as after resuming: all state must be in the arrays.
            build(name, arguments, **changes)[1].on_epoch_end(
                arrays, monitored[step // STEPS_IN_EPOCH]
            )
    return np.array(found)


def our_rates(backend, case, **changes):
    return rates(backend, case.split()[0], CASES[case][0], **changes)


def rates_in_torch(case):
    torch = pytest.importorskip("torch")
    _, name, arguments = CASES[case]
    optimizer = torch.optim.SGD([torch.zeros(1)], LR)
    scheduler, found = getattr(torch.optim.lr_scheduler, name)(optimizer, **arguments), []
    for tick in range(EPOCHS if case in BY_EPOCH else STEPS):
        found.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step(*[MONITORED[tick]] if name == "ReduceLROnPlateau" else [])
    return np.repeat(found, STEPS // len(found))


def test_every_schedule_has_a_case():
    assert set(SCHEDULES) <= {*CASES, "cosine_cycles"}


def test_cosine_cycles_double_in_length(reference):
    found = rates(reference, "cosine_cycles", {"cycles": 2})
    done = np.arange(1, STEPS + 1) / (STEPS + 1)
    np.testing.assert_allclose(found, LR * np.sin(np.pi * np.log2(1 + 3 * done)) ** 2, atol=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_matches_torch(case, reference):
    np.testing.assert_allclose(our_rates(reference, case), rates_in_torch(case), rtol=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_matches_recorded_rates(case, reference):
    np.testing.assert_allclose(our_rates(reference, case)[SAMPLED], RECORDED[case], rtol=1e-7)


@pytest.mark.parametrize("case", ["step", "multi_step", "one_cycle"])
def test_compiled_in_float32(case, cpu, reference):
    found = our_rates(cpu, case, dtype="float32", warmup=4)
    np.testing.assert_allclose(found, our_rates(reference, case, warmup=4), rtol=1e-5)


@pytest.mark.parametrize("case", ["cosine", "linear", "one_cycle"])
def test_curves_run_over_the_steps_after_the_warm_up(case, reference):
    plain = our_rates(reference, case)
    found = our_rates(reference, case, warmup=4, total_steps=4 + STEPS)
    np.testing.assert_allclose(found, [*plain[0] * np.array([0.25, 0.5, 0.75, 1]), *plain])


@pytest.mark.parametrize("case", BY_EPOCH)
def test_epochs_count_from_the_start_of_the_warm_up(case, reference):
    warmup_factor = np.minimum(np.arange(1, STEPS + 1) / 5, 1)
    found = our_rates(reference, case, warmup=5)
    np.testing.assert_allclose(found, warmup_factor * our_rates(reference, case))


@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize(("total_steps", "warmup"), [(1, 0), (2, 0), (4, 4), (4, 100)])
def test_defaults_suit_the_shortest_runs(name, total_steps, warmup, reference):
    found = rates(reference, name, {}, total_steps=total_steps, warmup=warmup)
    assert np.all((found > 0) & (found <= LR))


@pytest.mark.parametrize("case", CASES)
def test_lengths_are_not_in_the_graph(case):
    name, arguments = case.split()[0], CASES[case][0]
    _, longer = build(name, arguments, total_steps=999, steps_in_epoch=7, lr=0.5, warmup=9)
    assert longer.factor is build(name, arguments)[1].factor


@pytest.mark.parametrize(("value", "threshold"), [(-0.9, 0.01), (0.1, 0), (0, 0.01)])
def test_an_unchanged_value_is_a_plateau(value, threshold, reference):
    arguments = {"patience": 0, "threshold": threshold}
    found = rates(reference, "reduce_on_plateau", arguments, [value] * EPOCHS, dtype="float32")
    assert found[::STEPS_IN_EPOCH][:4] / LR == pytest.approx([1, 1, 0.5, 0.25])
