import numpy as np
import pytest

from tests.model.support import CLASSES, NUMBERS, checked, layers, project, refusal, values
from tests.support import config_file, netcli


def test_as_from_and_repeat():
    found = layers(
        CLASSES
        + """model:
  - {dense: 4, repeat: 2, as: deep}
  - {dense: 5, from: x}
  - {concat: {}, from: [deep, _, x]}
  - head"""
    )
    assert found == {
        "dense_1": ([4], 28),
        "deep": ([4], 20),
        "dense_3": ([5], 35),
        "concat_1": ([15], 0),
        "head_1": ([3], 48),
    }


BLOCKS = """blocks:
  unit:
    args: {width: 4, squash: tanh, depth: 1}
    layers:
      - {dense: 2 * $width, repeat: $depth, as: wide}
      - $squash
      - expr: _ * $width + x[:, :1]
"""


def test_each_use_of_a_block_has_its_own_arguments_names_and_weights():
    found = values(
        CLASSES
        + BLOCKS
        + "model: [{unit: 3, as: a}, {unit: {squash: relu, depth: 2}, from: a.wide}, head]"
    )
    np.testing.assert_allclose(found["a"], 3 * np.tanh(found["a.wide"]) + found["x"][:, :1])
    expected = 4 * np.maximum(found["unit_2.wide"], 0) + found["a.wide"][:, :1]
    np.testing.assert_allclose(found["unit_2.expr_1"], expected)
    assert found["weights/unit_2.dense_1/weight"].shape == (6, 8)
    assert found["weights/unit_2.wide/weight"].shape == (8, 8)


def test_set_reaches_into_blocks_and_their_uses():
    text = CLASSES + BLOCKS + "model: [unit: 3, head]"
    for change, width in (("model.0.unit.width=5", 10), ("blocks.unit.layers.0.dense.units=7", 7)):
        assert project(text, change).training.layers[0].shape == (width,)


def test_a_block_may_take_the_name_of_a_layer():
    assert "lstm_1.dense_1" in layers(CLASSES + "blocks: {lstm: [dense: 2]}\nmodel: [lstm, head]")


def test_every_use_of_a_network_shares_its_weights():
    text = (
        CLASSES
        + """networks: {twin: [{dense: 6, as: inner}, tanh]}
model:
  - {twin: {}, as: once}
  - {expr: twin(once) + once.inner, as: twice}
  - head"""
    )
    found = values(text)
    weight = found["weights/twin.inner/weight"]
    inner = found["x"] @ weight
    np.testing.assert_allclose(found["twice"], np.tanh(np.tanh(inner) @ weight) + inner)
    assert checked(text)["parameters"] == sum(count for _, count in layers(text).values()) == 63


def test_each_use_of_a_network_draws_its_own_noise():
    noisy = "networks: {noise: [random_normal: 2]}\n"
    found = values(CLASSES + noisy + "model: [{noise: {}, as: a}, {noise: {}, as: b}, head]")
    assert not np.isclose(found["a"], found["b"]).any()


def test_a_residual_projects_only_where_the_shape_changes():
    def residual(units):
        return f"residual: {{body: [dense: {units}], projection: [dense: {units}]}}"

    found = values(CLASSES + f"model: [{residual(6)}, {residual(2)}, head]")
    np.testing.assert_allclose(found["residual_1"], found["x"] + found["dense_1"])
    np.testing.assert_allclose(found["residual_2"], found["dense_3"] + found["dense_4"])
    np.testing.assert_allclose(
        found["dense_4"], found["residual_1"] @ found["weights/dense_4/weight"]
    )


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-x ** 2 / 4 + 1e-1", lambda x, w: -(x**2) / 4 + 0.1),
        ("x[:, ::-2, None][..., 0] * batch", lambda x, w: x[:, ::-2] * 5),
        ("where((x > 0) & ~(x > 1), x, pi)", lambda x, w: np.where((x > 0) & (x <= 1), x, np.pi)),
        ("_ @ first.weight.T", lambda x, w: x @ w @ w.T),
        ("sum(x, axis=1, keepdims=true) / x.shape[1]", lambda x, w: x.mean(1, keepdims=True)),
        ("einsum('bi,ij->bj', x, first.weight)", lambda x, w: x @ w),
        ("split(x, [2, 4], axis=1)[1] + [1, 2, 3, 4]", lambda x, w: x[:, 2:] + [1, 2, 3, 4]),
        ("grad(sum(first ** 2), x)", lambda x, w: 2 * x @ w @ w.T),
        ("grad(sum(grad(sum(first ** 3), first)), first)", lambda x, w: 6 * x @ w),
    ],
)
def test_a_formula(formula, expected):
    found = values(
        CLASSES + f'model: [{{dense: 4, as: first}}, {{expr: "{formula}", as: f}}, head]'
    )
    np.testing.assert_allclose(found["f"], expected(found["x"], found["weights/first/weight"]))


def test_grad_distinguishes_a_named_output_from_an_equal_one():
    found = values(
        CLASSES + 'model: [{expr: x, as: same}, expr: "grad(sum(same * x), same)", head]'
    )
    np.testing.assert_allclose(found["expr_2"], found["x"])


def test_an_op_takes_its_other_arrays_from_inputs_numbers_or_formulas():
    found = values(
        CLASSES
        + """model:
  - {dense: 6, as: a}
  - {multiply: 0.5, as: half}
  - {subtract: {}, from: [x, a], as: gap}
  - {maximum: a, as: larger}
  - {matmul: a.weight, as: again}
  - {split: 2, as: halves}
  - {add: {}, as: folded}
  - {slice: "1:", as: rest}
  - head"""
    )
    x, a = found["x"], found["a"]
    np.testing.assert_allclose(found["half"], a / 2)
    again = np.maximum(x - a, a) @ found["weights/a/weight"]
    np.testing.assert_allclose(found["rest"], (again[:, :3] + again[:, 3:])[:, 1:])


def test_a_tied_head_has_no_weights_of_its_own(tmp_path):
    (tmp_path / "text.txt").write_text("abcde" * 40)
    text = "data: {train: text.txt, context: 4}\n"
    text += "model: [{embedding: 3, as: tokens}, head: {tie: tokens, bias: false}]"
    found = values(text)
    np.testing.assert_allclose(found["head_1"], found["tokens"] @ found["weights/tokens/weight"].T)
    assert checked(text)["parameters"] == 15
    assert "can only be tied" in refusal(text.replace("head:", "dense: 2, head:"))


@pytest.mark.parametrize("context", [4, 300])
def test_a_model_that_can_see_the_next_token_is_refused(tmp_path, context):
    (tmp_path / "text.txt").write_text("abcde" * 1000)
    text = f"data: {{train: text.txt, context: {context}}}\n"
    text += "model: [embedding: 4, attention: 1, head]"
    assert "attention_1 can see" in netcli("check", config_file(text), status=2).stderr
    assert not project(text, "model.1.attention.causal=true").warnings
    both_ways = "gru: {units: 2, sequence: true, bidirectional: true}"
    assert "gru_1 can see" in refusal(text.replace("attention: 1", both_ways))


def test_a_layer_that_no_loss_reads_gives_a_warning():
    (warning,) = project(CLASSES + "model: [{dense: 2, as: aside}, {head: {}, from: x}]").warnings
    assert "no loss trains aside" in warning


def test_a_resolved_config_gives_the_same_model():
    text = CLASSES + BLOCKS + "model: [{unit: 3, repeat: 2}, {relu: {}, as: r}, dense: 3, head]"
    netcli("train", config_file(text), "--set", "train.steps=1", "--device", "reference")
    resolved = netcli("check", "runs/config/config.yaml").stdout
    assert resolved == netcli("check", "config.yaml").stdout


def test_the_diagram_has_every_edge():
    text = CLASSES + "model: [{dense: 6, as: a}, residual: [relu], head]"
    lines = netcli("check", config_file(text), "--dot").stdout.replace('"', "").splitlines()
    assert {line.strip() for line in lines if "->" in line} == {
        *("x -> a", "a -> relu_1", "a -> residual_1", "relu_1 -> residual_1"),
        *("residual_1 -> head_1", "head_1 -> loss", "target y -> loss"),
    }


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("model: [{dense: 2, as: wide}, {head: {}, from: wid}]", 48, "did you mean `wide`?"),
        ("model: [{relu: {}, from: late}, {head: {}, as: late}]", 26, "nothing is named `late`"),
        ("model: [{dense: 2, as: a}, {head: {}, as: a}]", 43, "the name `a` is taken"),
        ("model: [{dense: 2, as: batch}]", 24, "already means the batch size"),
        ("model: [{dense: 2, as: a/b}]", 24, "cannot be a name"),
        ("model: [{dense: 2, name: a}]", 20, "did you mean `as`?"),
        ("model: [{dense: 2, from: [x, x]}]", 10, "join them with `concat`"),
        ("model: [add]", 9, "add needs `b`, or one more input in `from`"),
        ("model: [mean: {axes: 0}]", 16, "did you mean `axis`?"),
        ("model: [mean: 1]", 9, "the axis 1, which the shape (6,) does not have"),
        ("model: [expr: 1 + sofmax(x)]", 19, "did you mean `softmax`?"),
        ("model: [expr: x ^ 2]", 15, "write a power as `a ** b`"),
        ("model: [expr: x +]", 15, "not a formula"),
        ("model: [expr: x.sum()]", 15, "call an op by its name"),
        ("model: [expr: x.__class__]", 15, "x has no `__class__`"),
        ("model: [expr: __import__('os')]", 15, "no op or network `__import__`"),
        ("model: [expr: 9 ** 9 ** 9 ** 9]", 20, "out of range"),
        ("model: [expr: 3]", 15, "gives no array"),
        ("model: [expr: 1 + x @ x]", 19, "matmul"),
        ('model: [expr: "grad(x, x)"]', 16, "take its `sum`"),
        ("model: [{expr: sum(x, axis=1), as: a}]", 16, "put quotes around"),
        ("model: [expr: sum(x, axis=1), head]", 15, "put quotes around"),
        ("model: [{expr: zeros([batch, 1])}]", 22, "put quotes around"),
        ("model: [residual: [dense: 2]]", 9, "its body gives (2), but its input is (6)"),
        ("blocks: {a: [b], b: [a]}\nmodel: [a]", 22, "`a` contains itself"),
        ("networks: {n: [expr: n(x)]}\nmodel: [n]", 22, "`n` contains itself"),
        ("blocks: {a: {args: [n], layers: [dense: $m]}}\nmodel: [a: 1]", 41, "no argument `m`"),
        ("blocks: {unused: [dense: 0]}", 26, "must be above 0"),
        ("networks: {n: [relu]}\nmodel: [n, n, expr: n.relu_1]", 21, "only where it is used"),
        ("model: [head: price]", 9, "there is no target `price`"),
        ("model: [head, {head: {}, from: x}]", 16, "head_1 already predicts y"),
        ("loss: mean(x)", 1, "depends on none of the weights"),
        ('model: [expr: "concat([x, x])", head]', 33, "axis 0 is the batch"),
        ("model: [expr: flatten(x)]", 15, "is a layer"),
        ("train: {schedule: {cosine: 0.5}}", 19, "would never fall"),
        ("train: {phases: [{updates: '*', loss: mae}]}", 17, "does not suit the target"),
        ("loss: huber", 7, "does not suit the target"),
        ("loss: binary_cross_entropy", 7, "which holds 3 classes"),
        ("generate: {x: 2 * x}", 12, "`x` is not one"),
        ("train: {freeze: hed_1}", 17, "did you mean `head_1`?"),
        ("train: {freeze: head_1}", 17, "leaves no weights to train"),
        ("train: {optimizer: {adam: {lr: {body: 1}}}}", 33, "no layer with weights is named"),
        ("train: {metrics: [rmse]}", 19, "there is no rmse for the target y"),
        ("train: {metrics: [acuracy]}", 19, "did you mean `accuracy`?"),
    ],
)
def test_an_error_gives_its_column_and_cause(text, column, words):
    message = refusal(CLASSES + text)
    assert (message.count("error:"), message.splitlines()[1].split(":")[-1]) == (1, str(column))
    assert words in message


def test_a_bad_argument_of_a_block_is_shown_where_it_was_given():
    message = refusal(CLASSES + BLOCKS + "model: [unit: {squash: tan h}, unit: {depth: 0}]")
    assert "config.yaml:9:24" in message
    assert "Found 2 errors" in message


@pytest.mark.parametrize(
    "loss",
    [
        *("mean((_[:, 0] - y)**2)", "mean((concat([_, _], 1) - 2 * y)**2)", "mean(_ * y[:, 0])"),
        *("where(y[:, 0] > 0, _, 1)", "maximum(_[:, 0], y)", "tile(_, 32) ** y[:, 0]"),
        "_ * (_[:, 0] != y)",
    ],
)
def test_a_loss_never_broadcasts_a_prediction_against_its_target(loss):
    assert "would be broadcast" in refusal(NUMBERS + f"model: [dense: 1]\nloss: {loss}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model: [expr: " + "-" * 200 + "x]", "nests at most 100 deep"),
        ("model: [expr: " + "x + " * 5000 + "x]", "at most 10,000 characters"),
        (
            "model: [b0]\nblocks:\n  b25: [relu]\n"
            + "".join(f"  b{i}: [b{i + 1}, b{i + 1}]\n" for i in range(25)),
            "at most 10,000 layers",
        ),
        (
            "model: [n0]\nnetworks:\n  n25: [relu]\n"
            + "".join(f"  n{i}: [expr: n{i + 1}(n{i + 1}(x))]\n" for i in range(25)),
            "at most 10,000 layers",
        ),
        (
            "model: [b0]\nblocks:\n  b99: [relu]\n"
            + "".join(f"  b{i}: [b{i + 1}]\n" for i in range(99)),
            "nest at most 30 deep",
        ),
    ],
    ids=range(5),
)
def test_a_model_over_a_size_limit_is_rejected(text, words):
    assert words in refusal(CLASSES + text)


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ('subtract: "mean(x, axis=0)"', lambda x: x - x.mean(0)),
        ('subtract: "mean(x, axis=1)"', lambda x: x - x.mean(1, keepdims=True)),
        ('subtract: "x[0]"', lambda x: x - x[0]),
        ("subtract: mean(x)", lambda x: x - x.mean()),
        ('divide: "x.shape[1]"', lambda x: x / 6),
        ('multiply: "(x.T @ x)[0] + ones([batch])[0]"', lambda x: x * ((x.T @ x)[0] + 1)),
        ("clip: [0, 1]", lambda x: x.clip(0, 1)),
    ],
)
def test_a_width_that_equals_the_batch_size_is_not_taken_for_it(item, expected):
    found = values(CLASSES + f"model: [{{{item}, as: f}}, head]", rows=6)
    np.testing.assert_allclose(found["f"], expected(found["x"]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model: [dense: 3, softmax]\nloss: cross_entropy(_, y)", "applies again"),
        ("model: [random_normal: 3, head]", "never reads x"),
        ("model: [head, {exp: {}, as: odds}]", "`--output odds`"),
    ],
)
def test_a_likely_mistake_gives_a_warning(text, words):
    (warning,) = project(CLASSES + text).warnings
    assert words in warning


def test_a_block_may_wrap_the_layer_that_it_is_named_after():
    assert "dense_1.dense_1" in layers(
        CLASSES + "blocks: {dense: [dense: 2, relu]}\nmodel: [dense, head]"
    )
