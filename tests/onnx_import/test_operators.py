"""Old opsets, options and layouts that the node tests do not cover, against onnxruntime."""

import numpy as np
import pytest

from netcli.graph import Program, variable
from netcli.interchange.onnx_import.mode import Mode
from netcli.interchange.onnx_import.translation import translate
from tests.onnx_import.support import onnx_model, run_onnxruntime
from tests.support import assert_close

IMAGE, STEPS = (2, 4, 5, 6), (5, 3, 4)
TENSORS = {
    "w": (4, 4, 1, 1),
    "grouped": (6, 2, 3, 2),
    "back": (4, 3, 3, 2),
    "channel": (4, 1, 1),
    "twice": [1.0, 1.0, 2.0, 1.5],
    "widths": [0, 1, 2, 0, 0, 0, 1, 3],
    "one": [1],
    "far": [-100],
    "minus": [-1],
    "three": 3,
    "lengths": np.array([5, 2, 3], np.int32),
    "start": (2, 3, 2),
    "peep": (2, 6),
    **{f"w{gates}": (2, 2 * gates, 4) for gates in (1, 3, 4)},
    **{f"r{gates}": (2, 2 * gates, 2) for gates in (1, 3, 4)},
    **{f"b{gates}": (2, 4 * gates) for gates in (1, 3, 4)},
}
BOTH_WAYS = 'hidden_size=2, direction="bidirectional"'
CASES = [
    (7, IMAGE, "y = Softmax<axis=2>(c)"),
    (7, IMAGE, "y = Clip<min=-0.5, max=0.25>(c)"),
    (7, IMAGE, 'y = Upsample<scales=[1.0, 1.0, 2.0, 3.0], mode="linear">(c)'),
    (7, IMAGE, "y = Pad<pads=[0,0,1,2,0,0,2,1], value=3.0>(c)"),
    (7, IMAGE, "s = Slice<starts=[1,-3], ends=[3,99], axes=[1,3]>(c) y = Unsqueeze<axes=[4,0]>(s)"),
    (7, IMAGE, "a, b = Split<axis=1, split=[1,3]>(c) y = Squeeze<axes=[1]>(a)"),
    (7, IMAGE, "a, b = TopK<k=2, axis=2>(c) y = ReduceSum<axes=[1], keepdims=0>(a)"),
    (9, IMAGE, "y = Upsample(c, twice)"),
    (10, IMAGE, 'y = Resize<mode="linear">(c, twice)'),
    (10, IMAGE, "y = Resize(c, twice)"),
    (
        17,
        IMAGE,
        'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(c, , twice)',
    ),
    (17, IMAGE, "a = PRelu(c, channel) b = Concat<axis=1>(a, x, c) y = Softmax<axis=1>(b)"),
    (17, IMAGE, "a = Slice(c, far, far, one, minus) y = Pad(a, widths)"),
    (17, IMAGE, 'y = Conv<group=2, strides=[2,1], auto_pad="SAME_LOWER">(c, grouped)'),
    (
        17,
        IMAGE,
        "y = ConvTranspose<group=2, strides=[2,3], pads=[1,0,0,1], output_padding=[1,2]>(c, back)",
    ),
    (
        19,
        IMAGE,
        """y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1,
            count_include_pad=1>(c)""",
    ),
    (17, IMAGE, "a, i = MaxPool<kernel_shape=[2,2]>(c) y = Cast<to=1>(i)"),
    (17, IMAGE, "s = SplitToSequence<axis=1, keepdims=0>(c) y = SequenceAt(s, three)"),
    (17, IMAGE, "s = SplitToSequence<axis=2>(c, three) y = ConcatFromSequence<axis=2>(s)"),
    (17, IMAGE, "y = own.Leaky<slope=0.3>(c)"),
    (17, STEPS, f"y = LSTM<{BOTH_WAYS}, clip=0.7>(x, w4, r4, b4, lengths, start, start, peep)"),
    (17, STEPS, f"a, h, y = LSTM<{BOTH_WAYS}, input_forget=1>(x, w4, r4, b4, lengths)"),
    (17, STEPS, f"a, y = GRU<{BOTH_WAYS}, linear_before_reset=1>(x, w3, r3, b3, lengths, start)"),
    (17, STEPS, f'y = RNN<{BOTH_WAYS}, activations=["Relu", "Softsign"]>(x, w1, r1, b1)'),
    (
        17,
        STEPS,
        """z = ReduceMax<axes=[1], keepdims=0>(x)
        e, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1],
            body = b (float[5,4] s, float[5,4] t) => (float[5,4] n, float[5,4] o)
            {m = Mul(s, t) n = Add(m, z) o = Tanh(n)}>(z, x)""",
    ),
    (
        17,
        (3, 4),
        "y = ai.onnx.ml.Scaler<offset=[1.0, 2.0, 3.0, 4.0], scale=[2.0, 1.0, 3.0, 4.0]>(x)",
    ),
    (17, (3, 4), 'y = ai.onnx.ml.Normalizer<norm="L1">(x)'),
    (17, (3, 2), "y = ai.onnx.ml.LinearRegressor<coefficients=[1.0, 2.0], intercepts=[3.0]>(x)"),
    (
        17,
        (3, 2),
        """l, y = ai.onnx.ml.LinearClassifier<coefficients=[1.0, 2.0, -1.0, 0.5],
        intercepts=[0.5, 1.0], classlabels_ints=[4, 7], post_transform="SOFTMAX">(x)""",
    ),
]
LEAKY = """<domain: "own", opset_import: ["": 17]>
    Leaky <slope> (p) => (q) {q = LeakyRelu<alpha: float = @slope>(p)}"""


def assert_as_onnxruntime(reference, opset, shape, body, **tensors):
    text = f"(float{list(shape)} x) => (y) {{{body}}}"
    model = onnx_model(text, opset, LEAKY * ("own" in body), **tensors)
    x = np.random.default_rng(2).normal(size=shape).astype(np.float32)
    output = translate(model, {"x": variable("x", shape, x.dtype)}, Mode())["y"]
    assert_close(
        reference.compile([Program([output])])[0].run({"x": x})[0], run_onnxruntime(model, x)
    )


@pytest.mark.parametrize(("opset", "shape", "body"), CASES)
def test_against_onnxruntime(reference, opset, shape, body):
    """An image comes from a convolution, so that it is stored with its channels last."""
    body = "c = Conv(x, w) " * (shape == IMAGE) + body
    assert_as_onnxruntime(reference, opset, shape, body, **TENSORS)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("opset", "operator", "scales"),
    [
        (10, "Resize", [0.6, 0.75]),
        (10, "Resize", [2.0, 0.3]),
        (10, "Resize", [1.2, 1.1]),
        (10, "Resize", [1.04, 1.04]),  # which adds no cell
        (9, "Upsample", [1.2, 1.1]),
        (9, "Upsample", [1.04, 1.04]),
    ],
)
def test_resizing_before_opset_11(reference, opset, operator, scales, mode):
    body = f'y = {operator}<mode="{mode}">(x, scales)'
    assert_as_onnxruntime(reference, opset, (1, 2, 10, 23), body, scales=[1.0, 1.0, *scales])


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize(
    "coordinates", ["asymmetric", "half_pixel", "half_pixel_symmetric", "tf_half_pixel_for_nn"]
)
def test_nearest_resize_on_the_border_between_two_cells(reference, coordinates, rounding):
    resize = f'Resize<coordinate_transformation_mode="{coordinates}", nearest_mode="{rounding}">'
    for scales in ([0.6, 0.7], [1.2, 5 / 3], [0.4, 0.3]):
        body = f"y = {resize}(x, , scales)"
        assert_as_onnxruntime(reference, 19, (1, 1, 10, 23), body, scales=[1.0, 1.0, *scales])
    for sizes in ([6, 27], [4, 7]):
        body = f"y = {resize}(x, , , sizes)"
        assert_as_onnxruntime(reference, 19, (1, 1, 10, 23), body, sizes=[1, 1, *sizes])


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "gates", "states"), [("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)]
)
def test_a_zero_length_sequence_has_zero_final_states(
    reference, operator, gates, states, direction
):
    ways, lengths = 1 + (direction == "bidirectional"), np.array([5, 0, 3], np.int32)
    weights = {"w": (ways, 2 * gates, 4), "r": (ways, 2 * gates, 2), "b": (ways, 4 * gates)}
    inputs = "x, w, r, b, lengths" + ", start" * states
    for outputs in ["y", "every, y", "every, hidden, y"][: 1 + states]:
        body = f'{outputs} = {operator}<hidden_size=2, direction="{direction}">({inputs})'
        assert_as_onnxruntime(
            reference, 17, STEPS, body, lengths=lengths, start=(ways, 3, 2), **weights
        )
