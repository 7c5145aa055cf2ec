"""Whatever a formula says, it becomes graph or is refused."""

import inspect

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcli.errors import InputError
from netcli.graph import registry
from netcli.graph.samples import Draw
from netcli.spec.formula import parse_formula
from netcli.spec.located import Located
from netcli.training.project import Project
from tests.fuzz.configs import AWKWARD_TEXTS, mostly, outcome, random_rows, written
from tests.fuzz.support import campaign

ARRAYS = ["h", "x", "_", "y", "h.weight", "h.bias", "h.T", "net(h)", "argmax(h, axis=1)", "(h > 0)"]
NUMBERS = ["0", "1", "2", "-1", "4", "0.5", "batch", "pi", "true", "h.shape[1]"]
AWKWARD = [
    *("-7", "inf", "-inf", "(inf - inf)", "1e308", "1e-320", "10**9", "2**31", "2**62", "9**9**9"),
    *("null", "None", "...", "''", "'same'", "'reflect'", "'int32'", "'bool'", "'O'", "'a,b'"),
    *("'\\ud800'", "[]", "()", "[[]]", "[1, [2]]", "[h, 1]", "[10**9, 10**9]", "[2**62, 2**62]"),
    *("[0, 0]", "[-1, -1]", "h.shape", "h[:0]", "h[0, 0]", "net", "y['y']", "unstack(h)"),
    *("zeros([10**9, 10**9])", "ones([1, 10**9, 10**9, 1])", "arange(10**12)", "eye(10**6)"),
    *(f"ones({[1] * 30})", f"ones({[1] * 70})", str([1] * 70)),
]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "<", "<=", "==", "!=", ">", ">="]
TOKENS = [*"()[],:.=~'\"\\#", *OPERATORS, *ARRAYS, *NUMBERS, *AWKWARD_TEXTS, "sum", "lambda", "f'"]

awkward = st.sampled_from(AWKWARD)
numbers = mostly(st.sampled_from(NUMBERS), awkward, 4)
arrays = mostly(st.sampled_from(ARRAYS), awkward, 8)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outcome_of(formula):
    """As an item that the loss reads, so that it is differentiated too."""
    config = {
        "data": random_rows(4),
        "networks": {"net": [{"dense": 4}]},
        "model": [{"dense": 4, "as": "h"}, {"expr": formula}, {"expr": "h", "as": "last"}],
        "loss": "mean(h) + sum(expr_1 * 1.0)",
        "train": {"optimizer": "sgd"},
    }
    return outcome(written(config))


def spelt(value):
    """An argument of an op's sample. An array of floats depends on the weights."""
    if isinstance(value, Draw):
        kind, shape = value(np.random.default_rng(0)).dtype.kind, list(value.shape)
        dtype = "bool" if kind == "b" else "int64"
        return f"full({shape}, sum(h))" if kind == "f" else f"zeros({shape}, '{dtype}')"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelt, value))}]"
    return repr(value) if isinstance(value, int | float | str) else "null"


@st.composite
def misused_ops(draw):
    """One of an op's own samples, with one argument changed or added."""
    op = draw(st.sampled_from(list(registry.values())))
    sample, signature = draw(st.sampled_from(op.samples)), inspect.signature(op.build)
    arguments = list(map(spelt, sample.arguments))
    keywords = {name: spelt(value) for name, value in sample.keywords.items()}
    position, name = draw(st.sampled_from(list(enumerate(signature.parameters))))
    value = draw(mostly(awkward, numbers | arrays, 2))
    if position < len(arguments):
        arguments[position] = value
    else:
        keywords[name] = value
    return f"{op.name}({', '.join([*arguments, *map('='.join, keywords.items())])})"


@st.composite
def op_calls(draw, inner):
    op = draw(st.sampled_from(list(registry.values())))
    arguments = []
    for each in inspect.signature(op.build).parameters.values():
        if each.kind is each.POSITIONAL_ONLY:
            arguments.append(draw(inner))
        elif each.kind is each.VAR_POSITIONAL:
            arguments += draw(st.lists(inner, max_size=2))
        elif each.default is each.empty or draw(st.integers(0, 3)) == 3:
            arguments.append(f"{each.name}={draw(numbers | lists(numbers))}")
    return f"{op.name}({', '.join(arguments)})"


def lists(inner):
    return st.lists(inner, max_size=3).map(lambda parts: f"[{', '.join(parts)}]")


def indices():
    bound = st.just("") | numbers
    part = (
        numbers | st.sampled_from([":", "None", "..."]) | st.builds("{}:{}:{}".format, *[bound] * 3)
    )
    return st.lists(part, min_size=1, max_size=3).map(", ".join)


def compound(inner):
    operand = inner | numbers
    return st.one_of(
        op_calls(inner),
        op_calls(mostly(inner, lists(inner), 2)),
        st.builds("({} {} {})".format, operand, st.sampled_from(OPERATORS), operand),
        st.builds("({}{})".format, st.sampled_from("-+~"), operand),
        st.builds("({})[{}]".format, inner, indices()),
        st.builds("({}).{}".format, inner, st.sampled_from(["T", "T", "shape", "weight"])),
        st.builds("grad(sum({}), h)".format, inner),
        st.builds("grad(of=sum({}), wrt={})".format, inner, arrays),
        st.builds("net({})".format, inner),
    )


@campaign(300)
@given(st.text() | st.lists(st.sampled_from(TOKENS), max_size=8).map("".join))
def test_any_text_is_parsed_or_refused(text):
    try:
        formula = parse_formula(Located(text, None))
    except InputError as error:
        assert len(error.problems) == 1
    else:
        assert formula.text.split() == text.split()


@campaign(70)
@given(compound(st.recursive(arrays, compound, max_leaves=3)))
def test_a_drawn_formula(formula):
    outcome_of(formula)


@campaign(100)
@given(misused_ops(), st.sampled_from(["{}", "grad(sum({} ** 2), h)"]))
def test_a_misused_op(call, use):
    outcome_of(use.format(call))


def test_a_sound_formula_builds():
    assert isinstance(outcome_of("grad(sum(tanh(net(h)) @ h.weight), h)[:, ::2]"), Project)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("cross_entropy(null, zeros([5], 'int64'))", "but got None"),
        (f"ones({[1] * 40}) + h", "at most 32 axes"),
    ],
)
def test_a_fault_that_fuzzing_found_is_refused(formula, words):
    assert words in str(outcome_of(formula))


def test_a_gradient_may_be_larger_than_numpy_could_hold():
    assert isinstance(outcome_of("max_pool1d(h[:, :, None], 2**62, 2, 'same')"), Project)
