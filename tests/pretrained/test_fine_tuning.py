"""Training on a published text or image model, frozen or not, and every command after it."""

import importlib.util
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import netcli as api
from netcli.model import lengths
from netcli.model.features import Featurizer
from netcli.spec import load_config
from netcli.training import frozen
from netcli.training.project import Project
from netcli.training.trainer import Trainer
from tests.pretrained.models import publish, reviews, write_images, write_reviews
from tests.support import config_file, netcli, netcli_json, saved_arrays

REFERENCE = ("--device", "reference")
TEXTS = {"text": ["the meal was good", "so bad " * 9, ""]}


def text_config(layer="bert", train="epochs: 2", rest="", **reviews):
    publish("bert"), write_reviews(**reviews)
    return config_file(f"""
data: {{train: reviews.csv, target: label, test: 0.2}}
model: [{{pretrained: {layer}, as: embedding}}, layer_norm, head]
train: {{batch_size: 16, optimizer: {{adam: 0.01}}, {train}}}
{rest}""")


def predicted(run="runs/config", data=TEXTS, **options):
    return api.load(run).predict(data, device="reference", **options)


def published_weight(name="encoder.layer.0.output.dense"):
    return load_file("bert/model.safetensors")[f"{name}.weight"].T


@pytest.fixture
def computed_rows(monkeypatch):
    """The number of rows in each request for features."""
    counts, compute = [], Featurizer.compute

    def counting(self, backbone, weights, rows, positions, features):
        counts.append(len(positions))
        compute(self, backbone, weights, rows, positions, features)

    monkeypatch.setattr(Featurizer, "compute", counting)
    monkeypatch.setattr(frozen, "_remembered", {})
    return counts


def test_fine_tuning_learns_and_the_checkpoint_alone_predicts():
    result = netcli_json("train", text_config(train="epochs: 12"))
    assert result["metrics"]["test"]["accuracy"] > 0.9
    shutil.rmtree("bert")
    assert netcli_json("eval", "runs/config")["metrics"]["loss"] == pytest.approx(
        result["metrics"]["test"]["loss"], rel=1e-4
    )
    assert predicted()["prediction"][:2].tolist() == ["yes", "no"]
    assert predicted(outputs="embedding")["embedding"].shape == (3, 16)


def test_a_rows_prediction_does_not_depend_on_the_length_of_the_others():
    netcli("train", text_config(), *REFERENCE)
    alone = predicted(data={"text": TEXTS["text"][:1]})["probability_yes"]
    assert predicted()["probability_yes"][0] == pytest.approx(alone[0], abs=1e-6)


def test_frozen_features_are_computed_once_for_all_epochs_and_folds(computed_rows):
    netcli("train", text_config(train="epochs: 3, freeze: embedding"), "--folds", 3, *REFERENCE)
    assert computed_rows == [120]
    weights = saved_arrays(next(Path("runs/config").glob("*/best.npz")))
    assert np.array_equal(
        weights["weights/embedding/encoder.layer.0.output.dense/weight"], published_weight()
    )


def test_an_ensemble_stores_its_frozen_model_once_and_can_be_carried_on(computed_rows):
    ensemble = "ensemble: {folds: 2, refit: 2, members: {a: {}, b: {train: {l2: 0.01}}}}"
    config = text_config(train="steps: 20, freeze: embedding", rest=ensemble)
    score = netcli_json("train", config, *REFERENCE)["metrics"]["test"]["loss"]
    assert computed_rows == [120]
    names = [x for x in saved_arrays("runs/config/best.npz") if "word_embeddings" in x]
    assert names == ["weights/embedding/embeddings.word_embeddings/weight"]
    assert netcli_json("eval", "runs/config", *REFERENCE)["metrics"]["loss"] == pytest.approx(
        score, rel=1e-4
    )
    assert netcli_json("inspect", "runs/config")["members"][0]["parameters"] == 2 * 16 + 2 * 17
    write_reviews("more.csv", seed=1)
    changes = ("--set", "data.train=more.csv", "--set", "train.init_from=runs/config")
    assert "weights from" in netcli("train", config, *changes, "--out", "next", *REFERENCE).output
    assert np.array_equal(
        *(predicted(x, outputs="embedding")["embedding"] for x in ("next", "runs/config"))
    )


def test_a_member_that_fine_tunes_does_not_read_the_frozen_ones_features():
    ensemble = "ensemble: {folds: 1, members: {fixed: {}, tuned: {train: {freeze: []}}}}"
    result = netcli_json(
        "train", text_config(train="steps: 80, freeze: embedding", rest=ensemble), *REFERENCE
    )
    scores = {each["name"]: each["score"] for each in result["members"]}
    assert scores["tuned"] < scores["fixed"] / 2
    found = netcli_json("eval", "runs/config", *REFERENCE)["metrics"]["loss"]
    assert found == pytest.approx(result["metrics"]["test"]["loss"], rel=1e-4)


def test_freeze_takes_the_published_names_of_some_modules():
    netcli("train", text_config(train="epochs: 1, freeze: [embedding.embeddings.*]"), *REFERENCE)
    weights = saved_arrays("runs/config/best.npz")
    for name, is_frozen in (
        ("embeddings.word_embeddings", True),
        ("encoder.layer.0.output.dense", False),
    ):
        start = published_weight(name).T if is_frozen else published_weight(name)
        assert np.array_equal(weights[f"weights/embedding/{name}/weight"], start) == is_frozen


@pytest.mark.parametrize("train", ["freeze: embedding", "sparse_embeddings: true"])
def test_a_run_resumes_exactly_without_the_published_files(train, monkeypatch):
    monkeypatch.setattr(lengths, "MIN_SAVED_TOKENS", 0)
    config = text_config(train=f"epochs: 3, {train}", longest=40)
    netcli("train", config, "--out", "whole", *REFERENCE)
    netcli("train", config, "--set", "train.epochs=1", *REFERENCE)
    shutil.rmtree("bert")
    netcli("train", config, "--resume", *REFERENCE)
    whole, resumed = (saved_arrays(f"{run}/last.npz") for run in ("whole", "runs/config"))
    assert whole.keys() == resumed.keys()
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)


@pytest.mark.parametrize("name", ["other", "elsewhere/bert"])
def test_a_run_is_not_carried_on_with_another_model(name):
    netcli("train", config := text_config(train="epochs: 1"), *REFERENCE)
    Path("elsewhere").mkdir()
    publish("bert", name, **({} if name == "other" else {"hidden_act": "relu"}))
    other = (config, "--set", f"model.0.pretrained={name}", *REFERENCE)
    assert "cannot resume" in netcli("train", *other, "--resume", status=2).output
    start = ("--out", "next", "--set", "train.init_from=runs/config")
    assert "another model" in netcli("train", *other, *start, status=2).output
    start = ("--out", "next", "--set", "train.init_from={path: runs/config, fresh: [embedding]}")
    assert "newly initialised: embedding" in netcli("train", *other, *start).output


LORA = "{name: bert, lora: 2}"


@pytest.mark.parametrize(
    ("first", "second"),
    [("bert", LORA), (LORA, "bert"), (LORA, LORA), (LORA, "{name: bert, lora: 2, lora_alpha: 1}")],
)
def test_init_from_keeps_the_predictions_whatever_becomes_of_the_adapters(first, second):
    netcli("train", config := text_config(first), *REFERENCE)
    changes = (
        f"model.0.pretrained={second}",
        "train.init_from=runs/config",
        "train.optimizer.adam=1e-12",
    )
    result = netcli("train", config, *(f"--set={x}" for x in changes), "--out", "next", *REFERENCE)
    assert "lacks" not in result.output
    before, after = (
        predicted(x, outputs="embedding")["embedding"] for x in ("runs/config", "next")
    )
    np.testing.assert_allclose(after, before, atol=1e-5)


def test_a_model_that_starts_a_block_gets_its_tokenizer_and_is_shared_when_frozen():
    publish("bert"), write_reviews()
    config = config_file("""
data: {train: reviews.csv, target: label}
blocks: {reader: [pretrained: bert, layer_norm]}
model: [{reader: {}, as: words}, head]
train: {steps: 4, batch_size: 16, freeze: words}
ensemble: {folds: 2, members: {a: {}}}""")
    netcli("train", config, *REFERENCE)
    changes = f"data.train={write_reviews('more.csv', seed=1)}", "train.init_from=runs/config"
    netcli("train", config, *(f"--set={x}" for x in changes), "--out", "next", *REFERENCE)
    assert len(predicted("next")["prediction"]) == 3


def test_another_models_tokenizer_is_refused():
    config, _ = text_config(), (publish("bert", "copy"), publish("gpt2"))
    netcli("check", config, "--set", "data.tokenizer=copy")
    assert "differ" in netcli("check", config, "--set", "data.tokenizer=gpt2", status=2).output


def test_batches_are_grouped_by_length_and_each_row_is_whole_in_its_batch(reference, monkeypatch):
    monkeypatch.setattr(lengths, "MIN_SAVED_TOKENS", 0)
    project = Project.load(load_config(Path(text_config(count=400, longest=55))))
    trainer, groups, train = (
        Trainer(project, reference),
        project.training.groups,
        project.dataset.train,
    )
    assert 1 < len(groups.lengths) == len(project.training.programs) <= lengths.MAX_SHAPES
    trainer.shuffle(1)
    order = trainer.arrays["data/order"]
    assert set(order.ravel()) == set(train.positions)
    counts = (train.inputs["x"].values[order] >= 0).sum(-1)
    padded = np.take(groups.lengths, trainer._step_groups)
    assert (counts.max(1) <= padded).all() and padded.mean() < 1.6 * counts.mean()
    assert not np.array_equal(padded, np.sort(padded))


def test_a_shorter_step_computes_what_the_longest_does(reference, monkeypatch):
    monkeypatch.setattr(lengths, "MIN_SAVED_TOKENS", 0)
    config = text_config(count=200, longest=55)
    shutil.rmtree("bert"), publish("bert", hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    project = Project.load(load_config(Path(config)))
    grouped, padded = Trainer(project, reference), Trainer(project, reference)
    grouped.shuffle(1), padded.shuffle(1)
    padded._step_groups[:] = -1
    grouped.run(8), padded.run(8)
    assert grouped.loss_total == pytest.approx(padded.loss_total, rel=1e-4)


def test_lengths_are_few_and_only_where_they_save_much():
    assert lengths.choose_lengths(np.repeat([7, 30, 200], [9000, 900, 5])) == (8, 32, 200)
    assert lengths.choose_lengths(np.repeat([7, 30], [50, 5])) == (32,)
    assert lengths.choose_lengths(np.repeat([63, 68], [100_000, 100_000])) == (68,)


def test_lora_trains_only_adapters_which_exports_merge():
    netcli("train", text_config("{name: bert, lora: 2}", "epochs: 4"), *REFERENCE)
    weights, module = saved_arrays("runs/config/best.npz"), "encoder.layer.0.output.dense"
    base, a, b = (
        weights[f"weights/embedding/{module}/{x}"] for x in ("weight", "lora_a", "lora_b")
    )
    assert np.array_equal(base, published_weight()) and np.abs(b).max() > 0.01
    assert not any(x.startswith("optimizer") and f"{module}/weight" in x for x in weights)

    netcli("export", "runs/config", "-o", "merged.safetensors")
    merged = load_file("merged.safetensors")
    np.testing.assert_allclose(merged[f"embedding/{module}/weight"], base + 2 * a @ b, atol=1e-6)
    assert not any("lora" in name for name in merged)

    netcli("export", "runs/config", "--for", "peft", "-o", "adapter")
    adapter = load_file("adapter/adapter_model.safetensors")
    assert np.array_equal(adapter[f"base_model.model.{module}.lora_B.weight"], b.T)
    assert json.loads(Path("adapter/adapter_config.json").read_text())["lora_alpha"] == 4

    netcli("export", "runs/config", "--for", "transformers", "-o", "tuned")
    again = (
        "--set",
        "model.0.pretrained=tuned",
        "--set",
        "train.freeze=embedding",
        "--out",
        "again",
    )
    netcli("train", "config.yaml", *again, *REFERENCE)
    found, expected = (
        predicted(x, outputs="embedding")["embedding"] for x in ("again", "runs/config")
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "bert", "--force"], "an input of its run"),
        (["-o", "runs"], "not an empty folder"),
        (["-o", "reviews.csv", "--force"], "not an empty folder"),
        (["--for", "peft"], "has no LoRA adapters"),
        (["--output", "other"], "--output embedding"),
    ],
)
def test_a_folder_is_not_exported_over_the_users_files(options, message):
    netcli("train", text_config(train="steps: 1"), *REFERENCE)
    result = netcli("export", "runs/config", "--for", "transformers", *options, status=2)
    assert message in result.output


def test_onnx_takes_token_ids_and_a_script_takes_the_text():
    import onnxruntime

    netcli("train", text_config(), *REFERENCE)
    expected = predicted()["probability_yes"]
    netcli("export", "runs/config", "-o", "model.py"), netcli("export", "runs/config")
    spec = importlib.util.spec_from_file_location("exported", "model.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    np.testing.assert_allclose(script.predict(TEXTS)["probabilities"][:, 1], expected, atol=1e-5)
    ids = np.array([[2, 10, 11, 12, 4, 3] + [-1] * 26])
    (found,) = onnxruntime.InferenceSession("model.onnx").run(["probabilities"], {"text": ids})
    assert found[0, 1] == pytest.approx(expected[0], abs=1e-5)


def test_a_cut_text_keeps_its_closing_token_and_is_counted():
    config = text_config(train="steps: 1", longest=200)
    assert (
        "of the training texts are cut after 64 tokens"
        in netcli("train", config, *REFERENCE).output
    )
    Path("new.csv").write_text("text\ngood\n" + "so " * 5000 + "\n")
    output = netcli("predict", "runs/config", "new.csv", *REFERENCE).output
    assert "`text` is cut after 64 tokens in 1 row" in output
    train = Project.load(load_config(Path(config))).dataset.train.inputs["x"].values
    assert set(train[:, -1]) == {-1, 3}


@pytest.mark.parametrize(
    "kind", ["bert", "roberta", "distilbert", "gpt2", "llama", "vit", "dinov2", "resnet"]
)
def test_each_family_passes_check_and_gradcheck_and_exports(kind):
    is_image = kind in ("vit", "dinov2", "resnet")
    data = (
        f"train: {write_images()[0].parts[0]}"
        if is_image
        else f"train: {write_reviews()}, target: label"
    )
    config = config_file(
        f"data: {{{data}}}\nmodel: [pretrained: {publish(kind)}, head]\ntrain: {{steps: 2}}"
    )
    assert "pretrained_1" in netcli("check", config).output
    netcli("gradcheck", config, *REFERENCE)
    netcli("train", config, *REFERENCE)
    assert netcli_json("export", "runs/config")["checked_with"] == "onnxruntime"


def test_bench_and_report_work_on_a_fine_tuned_model():
    netcli("train", config := text_config(train="epochs: 12"))
    assert "embedding" in netcli("bench", config).stdout
    shutil.rmtree("bert")
    netcli("report", "runs/config", "-o", "page.html")
    assert "embedding" in Path("page.html").read_text("utf-8")


def test_a_frozen_image_model_sees_augmented_images_in_training_only():
    publish("resnet"), write_images()
    config = config_file("""
data: {train: pictures, augment: [flip]}
model: [{pretrained: resnet, as: embedding}, head]
train: {steps: 5, freeze: embedding}""")
    project = Project.load(load_config(Path(config)))
    assert project.dataset.preprocessor.inputs["x"].shape == (8, 8, 3)
    assert project.dataset.preprocessor.inputs["x"].std == (0.25,) * 3
    netcli("train", config, *REFERENCE)
    mean = saved_arrays("runs/config/best.npz")[
        "weights/embedding/embedder.embedder.normalization/mean"
    ]
    assert np.array_equal(
        mean, load_file("resnet/model.safetensors")["embedder.embedder.normalization.running_mean"]
    )


def test_init_joins_numbers_texts_and_an_image():
    publish("bert"), publish("vit")
    rows = zip(write_images(count=80), reviews(80), reviews(80, seed=1), strict=True)
    lines = (
        f"{x.as_posix()},{a},{b},{i * 7 % 13},{y}\n" for i, (x, (a, y), (b, _)) in enumerate(rows)
    )
    Path("items.csv").write_text("photo,title,body,price,label\n" + "".join(lines))
    netcli(
        "init", "items.csv", "--pretrained", "bert", "--pretrained", "vit", "-o", "sub/items.yaml"
    )
    assert "../bert" in Path("sub/items.yaml").read_text()
    short = ("--set", "train.steps=30", "--set", "ensemble.folds=2", *REFERENCE)
    assert netcli_json("train", "sub/items.yaml", *short)["metrics"]["test"]["accuracy"] > 0.9
    found = predicted("runs/items", "items.csv", outputs=["text_embedding", "image_embedding"])
    assert found["text_embedding"].shape == found["image_embedding"].shape == (80, 16)
    Path("two.csv").write_text("".join(Path("items.csv").read_text().splitlines(True)[:3]))
    explained = predicted("runs/items", "two.csv", explain=True)
    assert {
        "contribution_photo",
        "contribution_title+body",
        "contribution_price",
    } <= explained.keys()
