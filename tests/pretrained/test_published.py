"""Reading a published model's files, and choosing how to train it."""

import json
import runpy
from pathlib import Path

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file, save_file

from netcli.autoconfig import backbones
from netcli.backends import load_backend
from netcli.spec import load_config
from netcli.training.project import Project
from tests.pretrained.models import publish, write_chats, write_images, write_json, write_reviews
from tests.support import config_file, netcli, netcli_json

WEIGHTS = "bert/model.safetensors"
NORM = "embeddings.LayerNorm.weight"


def config(layer="bert"):
    return config_file(f"""
data: {{train: {write_reviews()}, target: label}}
model: [{{pretrained: {layer}, as: e}}, head]
train: {{freeze: e}}""")


def features(layer="bert"):
    project = Project.load(load_config(Path(config(layer))))
    project.frozen.compute(load_backend("reference"), project.model.ranks)
    return next(iter(project.dataset.train.features.values())).values


def sentence_modules(*kinds, **pooling):
    modules = [
        {"path": f"{at}_{x}", "type": f"st.models.{x}"}
        for at, x in enumerate(("Transformer", *kinds))
    ]
    return {
        "modules.json": modules,
        "1_Pooling/config.json": pooling,
        "2_Dense/config.json": {"out_features": 5},
    }


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Serves the folders in `hub/`, and lists the files that were asked for."""
    asked = []

    def download(repository, allow_patterns, **_):
        asked.extend(allow_patterns)
        return tmp_path / "hub" / repository.replace("/", "--")

    Path("hub").mkdir()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return asked


def test_old_names_a_tasks_prefix_shards_and_bfloat16_are_all_read():
    publish("bert")
    rounded = {x: y.astype(ml_dtypes.bfloat16) for x, y in load_file(WEIGHTS).items()}
    save_file({x: y.astype(np.float32) for x, y in rounded.items()}, WEIGHTS)
    expected = features().copy()
    old = {
        "bert." + x.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): y
        for x, y in rounded.items()
    }
    shards = {name: f"part-{at % 2}.safetensors" for at, name in enumerate(old)}
    for file in set(shards.values()):
        save_file({x: y for x, y in old.items() if shards[x] == file}, f"bert/{file}")
    Path(WEIGHTS).unlink(), write_json("bert/model.safetensors.index.json", {"weight_map": shards})
    assert np.array_equal(features(), expected)


def test_a_sentence_transformers_modules_are_applied_in_turn():
    publish(
        "bert", files=sentence_modules("Pooling", "Dense", "Normalize", pooling_mode_cls_token=True)
    )
    dense = load_file("bert/2_Dense/model.safetensors")
    first = features("{name: bert, pool: first}")
    expected = np.tanh(first @ dense["linear.weight"].T + dense["linear.bias"])
    np.testing.assert_allclose(
        features(), expected / np.linalg.norm(expected, axis=1)[:, None], atol=1e-6
    )


def test_an_unknown_architecture_is_refused_before_its_weights_are_fetched(hub):
    write_json(
        "hub/someone--t5/config.json", {"model_type": "t5", "auto_map": {"AutoModel": "x.Y"}}
    )
    output = netcli("init", write_reviews(), "--pretrained", "someone/t5", status=2).output
    assert "someone/t5 has the architecture `t5`" in output and "DINOv2" in output
    assert hub and all(x.endswith((".json", ".jinja")) for x in hub)
    assert not Path("config.yaml").exists()


def test_nothing_is_downloaded_unless_it_is_asked_for(hub):
    assert "--pretrained usually does better" in netcli("init", write_reviews()).stdout
    write_images()
    assert "For images, --pretrained" in netcli("init", "pictures", "--force").stdout
    assert "For conversations, --pretrained" in netcli("init", write_chats(), "--force").output
    assert not hub


def edit_weights(change):
    arrays = load_file(WEIGHTS)
    save_file({x: y for x, y in (arrays | change(arrays)).items() if y is not None}, WEIGHTS)


def edit_config(**changes):
    write_json("bert/config.json", json.loads(Path("bert/config.json").read_text()) | changes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("bert/config.json").unlink(), "has no config.json"),
        (lambda: Path("bert/config.json").write_text("{\n,"), "config.json:2"),
        (lambda: Path("bert/tokenizer.json").unlink(), "it has no tokenizer.json"),
        (lambda: write_json("bert/tokenizer.json", {"model": 1}), "cannot load the tokenizer"),
        (lambda: Path(WEIGHTS).rename("bert/pytorch_model.bin"), "pickled weights can run code"),
        (lambda: Path(WEIGHTS).write_text("version https://git-lfs"), "Git LFS"),
        (lambda: edit_weights(lambda _: {NORM: None}), f"lack `{NORM}`"),
        (lambda: edit_weights(lambda x: {NORM: x[NORM][:3]}), "its config needs (16,)"),
        (lambda: edit_weights(lambda x: {NORM: x[NORM].astype(np.int8)}), "holds I8"),
        (lambda: edit_weights(lambda x: {NORM: x[NORM] * np.inf}), "is not finite"),
        (lambda: edit_config(position_embedding_type="relative_key"), "`position_embedding_type`"),
        (lambda: edit_config(num_hidden_layers=10**9), "`num_hidden_layers`"),
        (lambda: edit_config(num_attention_heads=5), "heads"),
        (lambda: edit_config(num_attention_heads=50), "heads"),
        (lambda: edit_config(vocab_size=9), "it has 9 tokens"),
        (lambda: edit_config(quantization_config={}), "quantised"),
        (
            lambda: write_json("bert/modules.json", [{"path": "", "type": "x.LSTM"}]),
            "module `LSTM`",
        ),
        (
            lambda: write_json(
                "bert/model.safetensors.index.json", {"weight_map": {"a": "../b.safetensors"}}
            ),
            "no safetensors file in it",
        ),
    ],
)
def test_a_damaged_or_unusual_model_is_refused_with_its_cause(damage, message):
    publish("bert"), damage()
    assert message in netcli("train", config(), "--device", "reference", status=2).output


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("./nowhere", "there is no folder"),
        ("bert", "`path` holds images"),  # whose names would give their classes away
        ("{name: resnet, lora: 4}", "no dense layers"),
    ],
)
def test_a_model_that_does_not_suit_the_data(layer, message):
    publish("bert"), publish("resnet"), write_images()
    written = config_file(f"data: {{train: pictures}}\nmodel: [pretrained: {layer}, head]")
    assert message in netcli("check", written, status=2).output


def test_a_text_beside_numbers_needs_an_input_of_its_own():
    publish("bert"), (written := config())
    lines = Path("reviews.csv").read_text().splitlines()
    Path("reviews.csv").write_text(
        "".join(f"{x},{at % 7 if at else 'n'}\n" for at, x in enumerate(lines))
    )
    assert "inputs: {text: [text]}" in netcli("check", written, status=2).output


def drafted(*arguments):
    notes = netcli_json("init", *arguments, "--force")["notes"]
    return yaml.safe_load(Path("config.yaml").read_text()), " ".join(notes)


def test_init_fine_tunes_only_with_enough_rows_and_time():
    publish("bert")
    few, notes = drafted(write_reviews(), "--pretrained", "bert")
    assert few["train"]["freeze"] == ["embedding"] and "should take about" in notes
    many, notes = drafted(write_reviews(count=3000), "--pretrained", "bert")
    assert "freeze" not in many["train"] and "will be fine-tuned" in notes
    hurried, notes = drafted("reviews.csv", "--pretrained", "bert", "--time-limit", 30)
    assert "freeze" in hurried["train"]
    enough = notes.split("--time-limit ")[1].split(".")[0]
    assert (
        "freeze"
        not in drafted("reviews.csv", "--pretrained", "bert", "--time-limit", enough)[0]["train"]
    )


def test_init_promises_no_fine_tuning_that_would_have_too_few_steps():
    publish("bert")
    assert "needs more rows" in drafted(write_reviews(count=2100), "--pretrained", "bert")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("chats.jsonl --group prompt --pretrained", "does not apply to conversations"),
        ("texts.jsonl --pretrained", "learns from a .txt file"),
        ("texts.jsonl --kind text --pretrained", "no prompt and reply"),
        ("--pretrained chats.jsonl", "put the data before"),
    ],
)
def test_init_names_what_a_language_model_cannot_learn_from(arguments, message):
    write_chats(), Path("texts.jsonl").write_text('{"text": "a b"}\n{"text": "c d"}')
    assert message in netcli("init", *arguments.split(), status=2).output


def test_a_script_takes_the_texts_unnamed_though_two_inputs_read_them():
    publish("bert"), drafted(write_reviews(), "--pretrained", "bert")
    netcli("train", "config.yaml", "--set", "train.steps=8", "--device", "reference")
    netcli("export", "runs/config", "-o", "model.py")
    script, texts = runpy.run_path("model.py"), ["so good", "bad"]
    found, named = script["predict"](texts), script["predict"](text=texts)
    assert (found["probabilities"] == named["probabilities"]).all()


def test_frozen_features_are_joined_by_a_member_that_reads_n_grams():
    publish("bert"), drafted(write_reviews(), "--pretrained", "bert")
    project = Project.load(load_config(Path("config.yaml")))
    readers = [x for x, y in project.members.items() if y.training.layers[0].kind == "columns"]
    assert readers == ["ngrams"] and not project.warnings


def test_the_default_model_follows_the_language(hub):
    for name in (backbones.ENGLISH_MODEL, backbones.MULTILINGUAL_MODEL):
        publish("bert", f"hub/{name.replace('/', '--')}")
    assert (
        drafted(write_reviews(), "--pretrained")[0]["model"][0]["pretrained"]
        == backbones.ENGLISH_MODEL
    )
    Path("other.csv").write_text(
        Path("reviews.csv").read_text().replace("a", "ä").replace("oo", "u" * 3), "utf-8"
    )
    assert (
        drafted("other.csv", "--pretrained")[0]["model"][0]["pretrained"]
        == backbones.MULTILINGUAL_MODEL
    )


def test_init_drafts_language_models_and_folders():
    publish("llama"), publish("bert"), publish("dinov2"), write_images()
    Path("text.txt").write_text("So it goes. " * 500)
    for source in (write_chats(), "text.txt"):
        assert drafted(source, "--pretrained", "llama")[0]["model"][0]["pretrained"]["lora"] == 16
    assert drafted("pictures", "--pretrained", "dinov2")[0]["data"]["shape"] == [8, 8]
    for at, line in enumerate(Path(write_reviews()).read_text().splitlines()[1:]):
        (folder := Path("mail", line.split(",")[1])).mkdir(parents=True, exist_ok=True)
        (folder / f"{at}.txt").write_text(line.split(",")[0])
    drafted("mail", "--pretrained", "bert")
    netcli("train", "config.yaml", "--set", "train.steps=16", "--device", "reference")
    assert (
        len(netcli("predict", "runs/config", "mail", "--device", "reference").stdout.splitlines())
        == 121
    )


@pytest.mark.parametrize(
    ("source", "names", "message"),
    [
        ("numbers.csv", ["bert"], "needs a column of text or of images"),
        ("reviews.csv", ["vit"], "reads images, but these data have none"),
        ("reviews.csv", ["bert", "roberta"], "names 2 models for text"),
        ("chats.jsonl", ["bert"], "it cannot write text"),
    ],
)
def test_init_refuses_a_model_that_has_nothing_to_read(source, names, message):
    write_reviews(), write_chats(), [publish(name) for name in names]
    Path("numbers.csv").write_text("a,b\n" + "".join(f"{x * 7 % 11},{x % 2}\n" for x in range(60)))
    options = (word for name in names for word in ("--pretrained", name))
    assert message in netcli("init", source, *options, status=2).output
