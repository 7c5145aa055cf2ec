"""`predict` on a language model."""

from pathlib import Path

import pytest

import netcli as library
from tests.support import config_file, netcli, netcli_json

REFERENCE = "--device", "reference"


def train(layer, steps):
    Path("text.txt").write_text("112" * 300)
    text = f"data: {{train: text.txt, context: 4}}\nmodel: [embedding: 4, {layer}, head]\n"
    settings = f"train: {{steps: {steps}, optimizer: {{adam: 0.05}}}}"
    netcli("train", config_file(text + settings), "--out", "run", *REFERENCE)


@pytest.mark.parametrize("layer", ["rnn: {units: 8, sequence: true}", "rnn: 8"])
def test_the_prediction_matches_greedy_generation(layer):
    train(layer, 60)
    model, found = library.load("run"), []
    for prompt in ("2", "21", "211", "2112112", "21121121", "211211211"):
        Path("start.txt").write_text(prompt)
        (row,) = netcli_json("predict", "run", "start.txt", *REFERENCE)["predictions"]
        flags = "--prompt", prompt, "--length", 1, "--temperature", 0
        found.append(token := row["prediction"])
        assert netcli_json("generate", "run", *flags, *REFERENCE)["text"] == prompt + token
        assert row["probability_1"] + row["probability_2"] == pytest.approx(1)
        assert model.predict("start.txt", device="reference")["prediction"].tolist() == [token]
    assert found[3:] == ["1", "1", "2"]


def test_invalid_requests_are_rejected():
    train("rnn: 2", 1)
    Path("empty.txt").touch()
    Path("other.txt").write_text("13")
    best = Path("run/best.npz").read_bytes()
    for command, expected in {
        "predict run ROMEO": "netcli generate",
        "predict run empty.txt": "empty",
        "predict run other.txt": "never saw the character `3`",
        "predict run text.txt --history": "does not apply",
        "predict run text.txt --output rnn_1": "does not apply",
        "generate run -o run/best.npz": "would overwrite",
        "generate run --length 1 -o absent/text.txt": "cannot write",
    }.items():
        assert expected in netcli(*command.split(), *REFERENCE, status=2).stderr
    assert Path("run/best.npz").read_bytes() == best
