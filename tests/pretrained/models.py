"""Small published models with random weights, and data for them."""

import json
import string
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

from netcli.graph import variable
from netcli.nn import Scope, VariableRegistry
from netcli.nn.pretrained_layer import Pretrained
from netcli.pretrained.family import ImageFamily, LanguageFamily
from netcli.pretrained.network import build_network
from netcli.pretrained.published import Published

GOOD, BAD, PLAIN = ["good", "fine", "great"], ["bad", "poor", "awful"], ["the", "meal", "was", "so"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *GOOD, *BAD, *PLAIN, *string.ascii_lowercase]
CONTROLS = ["<end>", "<turn>"]
TEMPLATE = (
    "{% for m in messages %}<turn>{{ m.role[0] }}:{{ m.content }}<end>\n{% endfor %}"
    "{% if add_generation_prompt %}<turn>a:{% endif %}"
)

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = SIZES | {"intermediate_size": 32, "max_position_embeddings": 64}
CONFIGS = {
    "bert": TEXT | {"vocab_size": len(WORDS)},
    "roberta": TEXT | {"vocab_size": len(WORDS), "type_vocab_size": 1},
    "distilbert": {
        "vocab_size": len(WORDS),
        "dim": 16,
        "n_layers": 1,
        "n_heads": 2,
        "hidden_dim": 8,
    },
    "gpt2": {"vocab_size": 260, "n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 256},
    "llama": TEXT | {"vocab_size": 258, "num_key_value_heads": 1, "max_position_embeddings": 256},
    "vit": SIZES | {"image_size": 8, "patch_size": 4, "intermediate_size": 32},
    "dinov2": SIZES | {"image_size": 12, "patch_size": 4},
    "resnet": {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]},
}


def _added(tokens, first):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return [{"id": first + i, "content": x, "special": True} | flags for i, x in enumerate(tokens)]


def _word_pieces():
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": ""}
    model |= {"max_input_chars_per_word": 100, "vocab": {x: i for i, x in enumerate(WORDS)}}
    return {
        # As in some published files, which would pad and cut every text by themselves.
        "truncation": {"max_length": 6, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": _added(WORDS[:4], 0),
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
        "model": model,
    }


def _bytes():
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [x for x in range(256) if x not in printable]
    symbols = {chr(x): x for x in printable} | {chr(256 + i): x for i, x in enumerate(others)}
    level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": True,
    }
    return {
        "added_tokens": _added(CONTROLS, 256),
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": symbols, "merges": []},
    }


def write_json(path, value):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(value))


def publish(kind, folder="", files=(), **changes):
    """Write a model of this `model_type`, with any more JSON `files`, and return its folder."""
    folder = Path(folder or kind)
    files = {"config.json": {"model_type": kind, **CONFIGS[kind], **changes}, **dict(files)}
    published = Published(kind, files, is_from_checkpoint=True)  # so its weights are random
    is_image, is_causal = (isinstance(published.family, x) for x in (ImageFamily, LanguageFamily))
    scope = Scope(VariableRegistry(), np.dtype("float32"), is_training=False)
    x = variable("x", (1, 8, 8, 3), "float32") if is_image else variable("x", (1, 4), "int32")
    network = build_network(published, Pretrained(kind), scope, x, predicts_tokens=is_causal)
    initial, random = scope.variables.initial_arrays(0), np.random.default_rng(0)
    arrays = {
        weight.name: weight.to_file(
            initial[x.attributes["name"]] + random.uniform(-0.2, 0.2, x.shape)
        )
        for x, weight in network.modules.weights.items()
    }
    if is_image:
        files["preprocessor_config.json"] = {
            "size": 8,
            "image_mean": [0.5] * 3,
            "image_std": [0.25] * 3,
        }
    else:
        files["tokenizer.json"] = {"version": "1.0"} | (_bytes() if is_causal else _word_pieces())
    if is_causal:
        template = {"chat_template": TEMPLATE} if kind == "llama" else {}
        files = {"tokenizer_config.json": {"eos_token": "<end>"} | template} | files
    folder.mkdir()
    for name, value in files.items():
        write_json(folder / name, value)
    arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
    if dense := {x.removeprefix("2_Dense."): arrays.pop(x) for x in [*arrays] if "_Dense" in x}:
        save_file(dense, folder / "2_Dense/model.safetensors")
    save_file(arrays, folder / "model.safetensors")
    return folder


def reviews(count=120, longest=12, seed=0):
    """Return texts of various lengths, each with one word that decides its label."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        words = [*random.choice(PLAIN, 3 + int(random.random() ** 4 * (longest - 3)))]
        words[random.integers(3)] = random.choice(GOOD if number % 2 else BAD)
        letters = " ".join(random.choice([*string.ascii_lowercase], 2))
        rows.append((f"{' '.join(words)} {letters}", "yes" if number % 2 else "no"))
    return rows


def write_reviews(name="reviews.csv", **options):
    Path(name).write_text("text,label\n" + "".join(f"{x},{y}\n" for x, y in reviews(**options)))
    return name


def write_images(folder="pictures", count=40):
    random, paths = np.random.default_rng(0), []
    for number in range(count):
        paths.append(path := Path(folder, ("red", "blue")[number % 2], f"{number}.png"))
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(100, size=(10, 10, 3)) + [[150, 0, 0], [0, 0, 150]][number % 2]
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    return paths


def write_chats(name="chats.jsonl", count=60):
    records = ({"prompt": text, "completion": label} for text, label in reviews(count, 6))
    Path(name).write_text("".join(f"{json.dumps(each)}\n" for each in records))
    return name
