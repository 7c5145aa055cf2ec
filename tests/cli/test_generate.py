from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from netcli.inference.sampling import Sampling
from tests.support import config_file, netcli, netcli_json

REFERENCE = "--device", "reference"
NOISE = """
data: {train: {random: {rows: 20, shape: [12]}}}
model: [{dense: 2, as: code}, dense: 12, sigmoid]
loss: mean((_ - x)**2)
generate: {code: "random_normal([batch, 2])"}
train: {steps: 1, batch_size: 4}
"""


@pytest.mark.parametrize("layer", ["rnn: {units: 8, sequence: true}", "rnn: 8"])
def test_text_continues_its_prompt(layer):
    Path("text.txt").write_text("aab" * 300)
    text = f"data: {{train: text.txt, context: 4}}\nmodel: [embedding: 4, {layer}, head]\n"
    netcli("train", config_file(text + "train: {steps: 60, optimizer: {adam: 0.05}}"), *REFERENCE)

    def generated(*flags):
        return netcli_json("generate", "runs/config", "--length", 12, *flags, *REFERENCE)["text"]

    assert generated("--prompt", "baaba", "--temperature", 0) == ("baa" * 6)[:17]
    assert generated("--prompt", "baaba", "--temperature", 99, "--top-k", 1) == ("baa" * 6)[:17]
    first, again, other = (generated("--temperature", 99, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other
    assert "`z`" in netcli("generate", "runs/config", "--prompt", "az", *REFERENCE, status=2).stderr
    assert "does not apply" in netcli("generate", "runs/config", "--count", 3, status=2).stderr


def test_tokens_are_sampled_by_their_probabilities():
    random, logits = np.random.default_rng(0), np.log([0.1, 0.4, 0.2, 0.3])
    counts = Counter(Sampling(1, 0.5, 3).next_token(logits, random) for _ in range(4000))
    expected = np.array([0, 16, 4, 9]) / 29
    assert [counts[token] / 4000 for token in range(4)] == pytest.approx(expected, abs=0.02)


def test_images_come_from_the_replaced_output():
    netcli("train", config_file(NOISE), *REFERENCE)
    command = "generate", "runs/config", "--count", 9, *REFERENCE
    netcli(*command, "-o", "rows.npy")
    rows = np.load("rows.npy")
    assert (rows.shape, len(np.unique(rows, axis=0))) == ((9, 12), 9)
    netcli(*command, "--shape", "4,3")
    grid = np.asarray(Image.open("samples.png"))
    assert grid.shape == (3 * 40, 3 * 32)
    np.testing.assert_allclose(grid[44:76:8, 68:92:8], 255 * rows[5].reshape(4, 3), atol=0.6)
    assert "give --shape" in netcli(*command, status=2).stderr


def test_a_model_that_reads_its_data_cannot_generate():
    netcli("train", config_file(NOISE), "--set", "generate=", *REFERENCE)
    assert "depends on its data" in netcli("generate", "runs/config", status=2).stderr
