"""Registries of the functions that a config can name. It sets the parameters after the `/`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

LAYERS: dict[str, Callable[..., Any]] = {}
OPTIMIZERS: dict[str, Callable[..., Any]] = {}
SCHEDULES: dict[str, Callable[..., Any]] = {}
LOSSES: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Doc:
    """The description of an argument, for use in `Annotated`."""

    text: str


def layer(function: Function) -> Function:
    """Register a layer, a function of `(scope, x, /, arguments...)`. More inputs may follow `x`."""
    # A plugin may take a built-in layer's name, so that no new release breaks it.
    owner = LAYERS.get(function.__name__, function).__module__
    if owner != function.__module__ and not owner.startswith("netcli."):
        raise ValueError(f"there is already a layer called {function.__name__}")
    kinds = [each.kind for each in inspect.signature(function).parameters.values()]
    if kinds.count(inspect.Parameter.POSITIONAL_ONLY) < 2:
        raise TypeError(f"the layer {function.__name__} must start with `(scope, x, /`")
    LAYERS[function.__name__] = function
    return function


def optimizer(function: Function) -> Function:
    """Register an optimizer: a function that returns a `Transform` from gradients to updates."""
    OPTIMIZERS[function.__name__] = function
    return function


def schedule(function: Function) -> Function:
    """Register a schedule: a function of `(clock, /, arguments...)` that returns a `Schedule`."""
    SCHEDULES[function.__name__] = function
    return function


def loss(function: Function) -> Function:
    """Register a loss: a function that returns a `Loss`."""
    LOSSES[function.__name__] = function
    return function
