import numpy as np
import pytest

from netcli.graph import Program
from netcli.nn import OPTIMIZERS, Ledger, Scope

START, CURVATURE = np.array([1.0, -2.0, 3.0]), np.array([1.0, 10.0, 0.1])


def descend(backend, name, steps, **arguments):
    """Minimise a bowl whose gradient is `CURVATURE * weight`."""
    scope = Scope(Ledger(), np.dtype("float64"))
    weight = scope.within("weights").parameter("w", (3,), lambda random, shape: START.copy())
    changes = OPTIMIZERS[name](**arguments)(scope.within("optimizer"), {weight: weight * CURVATURE})
    updates = {weight: weight + changes[weight], scope.steps_done: scope.steps_done + 1}
    arrays = scope.ledger.initial_arrays(0) | {"progress/steps": np.array(0)}
    backend.compile([Program(updates=scope.ledger.updates | updates)])[0].run(arrays, steps)
    return arrays["weights/w"]


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_sgd(momentum, backend):
    weight, velocity = START, 0
    for _ in range(20):
        velocity = momentum * velocity + CURVATURE * weight
        weight = weight - 0.05 * velocity
    np.testing.assert_allclose(descend(backend, "sgd", 20, lr=0.05, momentum=momentum), weight)


def test_adam(backend):
    weight, mean, square = START, 0, 0
    for step in range(1, 21):
        gradient = CURVATURE * weight
        mean, square = 0.8 * mean + 0.2 * gradient, 0.99 * square + 0.01 * gradient**2
        weight = weight - 0.1 * mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-3)
    found = descend(backend, "adam", 20, lr=0.1, beta1=0.8, beta2=0.99, epsilon=1e-3)
    np.testing.assert_allclose(found, weight)
