"""Writes `pytorch_specimens.npz`: what PyTorch and timm give for seeded inputs.

Run it by hand, with torch and timm installed. The tests read only the file.
"""

from pathlib import Path

import numpy as np

FIXTURE_FILE = Path(__file__).with_name("pytorch_specimens.npz")


def seeded(*shape):
    """Return two random rows, from a generator that NumPy keeps the same in every release."""
    return np.random.RandomState(0).standard_normal((2, *shape)).astype(np.float32)


def fixture_arrays():
    import timm
    import torch
    from torch import nn

    def images(m, x):
        x = m["group"](m["conv"](x.permute(0, 3, 1, 2))).tanh()
        x = m["instance"](m["up"](m["batch"](x)))
        return m["fc"](m["square"](x.flatten(1)).tanh())

    def sequences(m, x):
        x = m["up"](m["conv"](x.mT)).mT + m["positions"].weight
        x = m["rms"](m["attention"](*[m["norm"](x)] * 3)[0])
        return m["fc"](m["rnn"](m["gru"](m["lstm"](x)[0])[0])[0][:, -1])

    def tokens(m, x):
        return m["fc"](m["table"]((x > 0).long()).flatten(1))

    torch.manual_seed(0)
    both_ways = {"num_layers": 2, "bidirectional": True, "batch_first": True}
    cases = {
        images: {
            "conv": nn.Conv2d(4, 4, (3, 2), groups=2),
            "group": nn.GroupNorm(2, 4),
            "batch": nn.BatchNorm2d(4),
            "up": nn.ConvTranspose2d(4, 4, 2, stride=2),
            "instance": nn.InstanceNorm2d(4, affine=True),
            "square": nn.Linear(64, 3),
            "fc": nn.Linear(3, 3),
        },
        sequences: {
            "conv": nn.Conv1d(4, 4, 2),
            "up": nn.ConvTranspose1d(4, 4, 2, groups=2),
            "positions": nn.Embedding(3, 4),
            "norm": nn.LayerNorm(4),
            "attention": nn.MultiheadAttention(4, 2, batch_first=True),
            "rms": nn.RMSNorm(4, eps=1e-6),
            "lstm": nn.LSTM(4, 2, **both_ways),
            "gru": nn.GRU(4, 2, **both_ways),
            "rnn": nn.RNN(4, 4, batch_first=True),
            "fc": nn.Linear(4, 3),
        },
        tokens: {"table": nn.Embedding(2, 2), "fc": nn.Linear(6, 3)},
    }
    shapes = {images: (4, 3, 4), sequences: (3, 4), tokens: (3,)}
    for forward, layers in cases.items():
        model = nn.ModuleDict(layers).eval().requires_grad_(False)
        for name, array in model.state_dict().items():
            if array.is_floating_point():
                array.uniform_(0.5 if name.endswith("var") else -1, 1)
            yield f"{forward.__name__}/{name}", array
        yield forward.__name__, forward(model, torch.tensor(seeded(*shapes[forward])))
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().requires_grad_(False)
    yield "resnet18", resnet(torch.tensor(seeded(64, 64, 3)).permute(0, 3, 1, 2))


if __name__ == "__main__":
    np.savez_compressed(FIXTURE_FILE, **{name: x.numpy() for name, x in fixture_arrays()})
