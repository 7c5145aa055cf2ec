"""Each rewrite rule is tested by its own example."""

import numpy as np
import pytest

from netcli.backends.cpu.lowering import fused, lowering, reused
from netcli.compiler.partial_sums import partial_sums
from netcli.compiler.reorder import reorder
from netcli.compiler.simplify import simplify
from netcli.graph import constant, gradients, topological
from netcli.graph.stability import stabilise
from tests.support import Inputs, assert_close

EXAMPLES = (stabilise | reorder | simplify | partial_sums | lowering | fused | reused).examples


@pytest.mark.parametrize("rule", EXAMPLES, ids=lambda rule: rule.__name__)
def test_a_rule_applies_to_its_example_and_keeps_its_value(rule, cpu, reference):
    inputs = Inputs(np.float64)
    example = EXAMPLES[rule](inputs.normal(4, 6))
    beneath = topological([example], lambda x: x.inputs if x.expansion is None else [x.expansion])
    before = next(node for node in reversed(beneath) if rule(node) is not None)
    assert_close(inputs.run(cpu, rule(before))[0], inputs.run(reference, before)[0])


@pytest.mark.parametrize("rule", reorder.examples, ids=lambda rule: rule.__name__)
def test_reordering_keeps_the_gradient(rule, reference):
    inputs = Inputs()
    x = inputs.of(np.round(inputs.random.standard_normal((4, 6))))  # with ties and zeros
    before = reorder.examples[rule](x)
    assert_close(*inputs.run(reference, *gradients([before], [x]), *gradients([rule(before)], [x])))


def test_exponents_that_are_a_constant_array_are_no_small_power(cpu):
    inputs = Inputs(np.float64)
    x = inputs.normal(3)
    powers, plain = inputs.run(cpu, x ** constant([1.0, 2.0, 3.0], np.float64), x)
    assert_close(powers, plain ** [1, 2, 3])
