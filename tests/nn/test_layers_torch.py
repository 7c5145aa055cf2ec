"""The layers against PyTorch's modules, given our weights. Skipped without PyTorch."""

import numpy as np
import pytest

from tests.nn.test_layers import (
    IMAGES,
    MASK,
    POOLING,
    SEQUENCES,
    SLIDING,
    STACKED,
    BuiltLayer,
    assert_near,
    normal,
)


def torch_weights(name, w):
    if name == "attention":
        parts = ["query", "key", "value"]
        return {
            "in_proj_weight": np.concatenate([w[f"{part}_weight"].T for part in parts]),
            "in_proj_bias": np.concatenate([w[f"{part}_bias"] for part in parts]),
            "out_proj.weight": w["output_weight"].T,
            "out_proj.bias": w["output_bias"],
        }
    if name in ("rnn", "lstm", "gru"):
        theirs = {}
        for prefix in (key.removesuffix("recurrent_weight") for key in w if "recurrent_w" in key):
            suffix = f"_l{int('layer2' in prefix)}" + "_reverse" * ("backward" in prefix)
            theirs[f"weight_ih{suffix}"] = w[f"{prefix}weight"].T
            theirs[f"weight_hh{suffix}"] = w[f"{prefix}recurrent_weight"].T
            theirs[f"bias_ih{suffix}"] = bias = w[f"{prefix}bias"]
            theirs[f"bias_hh{suffix}"] = w.get(f"{prefix}recurrent_bias", 0 * bias)
        return theirs
    if name.startswith("conv") or name == "dense":
        return w | {"weight": np.moveaxis(w["weight"], (-1, -2), (0, 1))}
    renamed = {"scale": "weight", "mean": "running_mean", "variance": "running_var"}
    return {renamed.get(key, key): array for key, array in w.items()}


def torch_module(built, name, make):
    torch = pytest.importorskip("torch")
    module = make(torch.nn).double()
    weights = {key: torch.tensor(x) for key, x in torch_weights(name, built.weights).items()}
    missing, unexpected = module.load_state_dict(weights, strict=False)
    assert {*missing, *unexpected} <= {"num_batches_tracked"}
    return torch.tensor, module.requires_grad_(False)


THEIR_SLIDING = {"kernel_size": 3, "stride": 2, "padding": 1, "dilation": 2, "groups": 2}
CHANNELS_FIRST = [
    ("conv1d", SEQUENCES, SLIDING, lambda nn: nn.Conv1d(4, 6, **THEIR_SLIDING)),
    ("conv2d", IMAGES, SLIDING, lambda nn: nn.Conv2d(4, 6, **THEIR_SLIDING)),
    ("conv_transpose1d", SEQUENCES, SLIDING, lambda nn: nn.ConvTranspose1d(4, 6, **THEIR_SLIDING)),
    ("conv_transpose2d", IMAGES, SLIDING, lambda nn: nn.ConvTranspose2d(4, 6, **THEIR_SLIDING)),
    ("max_pool1d", SEQUENCES, {}, lambda nn: nn.MaxPool1d(2)),
    ("max_pool2d", IMAGES, POOLING | {"padding": 1}, lambda nn: nn.MaxPool2d(3, 2, 1)),
    ("avg_pool1d", SEQUENCES, {}, lambda nn: nn.AvgPool1d(2)),
    ("avg_pool2d", IMAGES, {"padding": 1}, lambda nn: nn.AvgPool2d(2, 2, 1, False, False)),
    ("global_average_pool", SEQUENCES, {}, lambda nn: nn.AdaptiveAvgPool1d(1)),
    ("global_max_pool", SEQUENCES, {}, lambda nn: nn.AdaptiveMaxPool1d(1)),
    ("upsample", SEQUENCES, {}, lambda nn: nn.Upsample(None, 2)),
    ("upsample", IMAGES, {"method": "bilinear"}, lambda nn: nn.Upsample(None, 2, "bilinear")),
    ("batch_norm", IMAGES, {}, lambda nn: nn.BatchNorm2d(4)),
    ("batch_norm", IMAGES, {"is_training": False}, lambda nn: nn.BatchNorm2d(4).eval()),
    ("group_norm", IMAGES, {"groups": 2}, lambda nn: nn.GroupNorm(2, 4)),
    ("instance_norm", IMAGES, {}, lambda nn: nn.InstanceNorm2d(4, affine=True)),
]
CHANNELS_LAST = [
    ("dense", SEQUENCES, {"units": 3}, lambda nn: nn.Linear(4, 3)),
    ("layer_norm", SEQUENCES, {}, lambda nn: nn.LayerNorm(4)),
    ("rms_norm", SEQUENCES, {}, lambda nn: nn.RMSNorm(4, 1e-6)),
    ("embedding", MASK, {"units": 4, "vocabulary": 3}, lambda nn: nn.Embedding(3, 4)),
]


@pytest.mark.parametrize(("name", "x", "arguments", "make"), CHANNELS_FIRST)
def test_matches_torch_with_channels_first(name, x, arguments, make):
    built = BuiltLayer(name, x, **arguments)
    tensor, module = torch_module(built, name, make)
    expected = module(tensor(x).movedim(-1, 1)).movedim(1, -1).numpy()
    assert_near(built.value(), expected[:, 0] if name.startswith("global") else expected)
    for key, array in torch_weights(name, built.weights).items():  # running statistics have moved
        assert_near(array, module.state_dict()[key].numpy())


@pytest.mark.parametrize(("name", "x", "arguments", "make"), CHANNELS_LAST)
def test_matches_torch(name, x, arguments, make):
    built = BuiltLayer(name, x, **arguments)
    tensor, module = torch_module(built, name, make)
    assert_near(built.value(), module(tensor(x)).numpy())


@pytest.mark.parametrize("name", ["rnn", "lstm", "gru"])
def test_recurrent_layers_match_torch(name):
    whole, last = (BuiltLayer(name, SEQUENCES, **STACKED, sequence=flag) for flag in (True, False))
    options = {"batch_first": True, "bidirectional": True}
    tensor, module = torch_module(
        whole, name, lambda nn: getattr(nn, name.upper())(4, 3, 2, **options)
    )
    outputs, states = module(tensor(SEQUENCES))
    assert_near(whole.value(), outputs.numpy())
    assert_near(last.value(), np.hstack((states[0] if name == "lstm" else states)[-2:].numpy()))


def test_cross_attention_matches_torch():
    queries = normal(2, 3, 4)
    built = BuiltLayer("attention", queries, SEQUENCES, heads=2, mask=MASK)
    tensor, module = torch_module(
        built, "attention", lambda nn: nn.MultiheadAttention(4, 2, batch_first=True)
    )
    expected, _ = module(*map(tensor, [queries, SEQUENCES, SEQUENCES, MASK == 0]))
    assert_near(built.value(), expected.numpy())
