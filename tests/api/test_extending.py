import numpy as np
import pytest

from netcli import Node, grad, jit, ops, scan
from netcli.extend import composite, elementwise, layer
from netcli.graph import registry
from netcli.nn import LAYERS
from tests.support import ROOT, netcli_json
from tests.support import netcli as command


@pytest.fixture(autouse=True)
def _leaves_no_declaration():
    before = [(table, dict(table)) for table in (registry, LAYERS)]
    yield
    for table, kept in before:
        table.clear()
        table.update(kept)


def in_a_loop(function):
    return lambda x: scan(lambda total, _: (total + function(x + total * 0), None), 0, length=1)[0]


@pytest.mark.parametrize(
    "place", [lambda function: function, in_a_loop], ids=["plain", "in a loop"]
)
def test_a_composite_is_differentiated_as_declared(place, backend_name):
    @composite(pullback=lambda cotangent, result, x: [-cotangent])
    def reversal(x: Node, /):
        return x

    @composite(differentiable=False)
    def frozen(x: Node, /):
        return ops.log(1 + x)

    @composite(differentiable=False)
    def frozen_pair(x: Node, /):
        return 2 * x, 3 * x

    @composite()
    def unannotated(x, options={"scale": 2}):  # noqa: B006
        return options["scale"] * ops.log(1 + ops.exp(x))

    @composite()
    def slope(x: Node, /):
        return grad(lambda y: y**3)(x)

    functions = [reversal, frozen, lambda x: sum(frozen_pair(x)), unannotated, slope]
    slopes = [jit(grad(place(function)), device=backend_name)(1000.0) for function in functions]
    assert slopes == [-1, 0, 0, 2, 6000]


@pytest.fixture(params=["reference", "cpu"])
def backend_name(request):
    return request.param


def test_a_formula_inside_a_composite_is_stabilised(backend_name):
    @composite()
    def soft(x: Node, /):
        return 2 * ops.log(1 + ops.exp(x))

    assert jit(soft, device=backend_name)(1000.0) == 2000
    assert jit(soft, device=backend_name, stabilise=False)(1000.0) == np.inf


def test_a_random_composite_keeps_its_random_values(backend_name):
    @composite()
    def drop(x: Node, /):
        return ops.dropout(x, 0.5)

    assert 20 < np.sum(jit(lambda x: drop(ops.silu(x)), device=backend_name)(np.ones(99)) == 0) < 80


def test_a_pullback_that_could_not_be_used_is_refused():
    @composite(pullback=lambda cotangent, result, x: [cotangent])
    def noisy(x: Node, /):
        return ops.dropout(x, 0.5)

    with pytest.raises(TypeError, match="use no random op"):
        jit(noisy)(1.0)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"kernel": "{x} ** 2"}, "cannot use Pow"),
        ({"kernel": "abs({x})"}, "cannot use abs"),
        ({"derivative": lambda x: 1}, r"must take \(x, result\)"),
        ({"name": "exp"}, "already an op called exp"),
    ],
)
def test_an_invalid_declaration_is_rejected(changes, words):
    parts = {"name": "mine", "summary": "", "meaning": np.abs, "kernel": "absolute({x})"}
    for _ in range(2):  # declaring it again is allowed
        elementwise(**parts)
    with pytest.raises((TypeError, ValueError), match=words):
        elementwise(**parts | changes)


PENGUINS = [ROOT / "configs/penguins.yaml", "--set", "model.0=mine"]


def test_a_layer_keeps_running_statistics(tmp_path):
    @layer
    def mine(scope, x, /):
        seen = scope.state("seen", ())
        scope.carry(seen, seen + x.shape[0])
        return x

    netcli_json("train", *PENGUINS, "--set", "train.steps=3", "--out", tmp_path)
    with np.load(tmp_path / "last.npz") as checkpoint:
        assert checkpoint["weights/mine_1/seen"] == 3 * 32


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda scope, x: None, "must return a node"),
        (lambda scope, x: x.T, "with the batch first"),
        (lambda scope, x: scope.carry(scope.state("a", (2,)), x), "cannot carry (32, 15)"),
        (lambda scope, x: scope.carry(scope.parameter("a", x.shape), x), "that `state` returned"),
        (lambda scope, x: [scope.parameter("a", (n,)) for n in (1, 2)], "in two shapes"),
        (lambda scope, x: scope.parameter("a", (), "one"), "no initialiser `one`"),
    ],
)
def test_an_invalid_layer_is_rejected(body, words):
    @layer
    def mine(scope, x, /):
        return body(scope, x)

    message = command("check", *PENGUINS, status=2).stderr
    assert "mine_1: " in message
    assert words in message
