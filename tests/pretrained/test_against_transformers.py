"""Each family beside `transformers`: small random models that it saves, and published ones."""

from pathlib import Path

import numpy as np
import pytest

from netcli.backends import load_backend
from netcli.encoders import SubwordsInput
from netcli.encoders.chat import conversation_tokens, prompt_tokens
from netcli.encoders.subwords import Subwords
from netcli.errors import InputError
from netcli.graph import variable
from netcli.model.programs import inference_program
from netcli.nn import Scope, VariableRegistry
from netcli.nn.pretrained_layer import Pretrained
from netcli.nn.scope import Tokens
from netcli.pretrained.network import build_network
from netcli.pretrained.published import Published
from netcli.readers.column import Column
from tests.pretrained.models import publish, write_chats, write_images, write_reviews
from tests.support import config_file, netcli

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SIZES = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = SIZES | {"vocab_size": 50, "intermediate_size": 40, "max_position_embeddings": 32}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 4.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 3.0, "original_max_position_embeddings": 16}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [2, 1]}


def run(name, x, pool="none", predicts_tokens=False, device="reference"):
    scope = Scope(VariableRegistry(), np.dtype("float32"), "weights/", is_training=False)
    published, node = Published.read(str(name)), variable("x", x.shape, x.dtype)
    if x.dtype.kind == "i":
        vocabulary = published.family.vocab_size
        scope.variables.tokens[node] = Tokens(node * (node >= 0), vocabulary, node >= 0)
    options = Pretrained(str(name), pool=pool)
    network = build_network(published, options, scope, node, predicts_tokens=predicts_tokens)
    (executable,) = load_backend(device).compile([inference_program([network.output])])
    return executable.run(scope.variables.initial_arrays(0) | {"x": x})[0]


def saved(folder, kind, settings, **options):
    """Return a model in which every weight matters, saved in `folder`."""
    torch.manual_seed(0)
    model_class = getattr(transformers, kind)
    model = model_class(model_class.config_class(**settings)).eval()
    for name, array in model.state_dict().items():
        if array.is_floating_point():
            array += 0.2 * (torch.rand if "running_var" in name else torch.randn)(array.shape)
    model.save_pretrained(folder, **options)
    return model


def padded_tokens(vocabulary):
    tokens = np.random.default_rng(0).integers(3, vocabulary, (3, 12), np.int32)
    return np.where(np.arange(12) < [[12], [7], [1]], tokens, np.int32(-1))


def on_tokens(model, tokens):
    padded = np.where(tokens < 0, getattr(model.config, "pad_token_id", 0) or 0, tokens)
    with torch.no_grad():
        return model(torch.tensor(padded).long(), attention_mask=torch.tensor(tokens >= 0).long())


def on_images(model, images, **options):
    with torch.no_grad():
        hidden = model(torch.tensor(images).permute(0, 3, 1, 2), **options).last_hidden_state
    return hidden.permute(0, 2, 3, 1) if hidden.ndim == 4 else hidden


def assert_close(found, expected, where=...):
    """To 1e-4, of the largest value if that is above 1."""
    expected = np.asarray(expected)[where]
    assert np.abs(found[where] - expected).max() <= 1e-4 * max(1, np.abs(expected).max())


def published(name):
    try:
        Published.read(name).fetch(["model.safetensors"])
    except InputError as error:
        pytest.skip(str(error))
    return name


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("BertModel", TEXT),
        ("BertForMaskedLM", TEXT | {"hidden_act": "relu"}),
        ("RobertaForSequenceClassification", TEXT),
        ("XLMRobertaModel", TEXT),
        ("DistilBertForMaskedLM", {"vocab_size": 50, "dim": 24, "n_layers": 2, "hidden_dim": 40}),
    ],
)
def test_an_encoder_ignores_its_padding_as_transformers_does(tmp_path, kind, settings):
    model, tokens = saved(tmp_path, kind, settings).base_model, padded_tokens(50)
    assert_close(run(tmp_path, tokens), on_tokens(model, tokens)[0], tokens >= 0)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("GPT2LMHeadModel", {"vocab_size": 50, "n_embd": 24, "n_layer": 2, "n_head": 4}),
        ("LlamaForCausalLM", TEXT | {"num_key_value_heads": 2, "tie_word_embeddings": True}),
        ("LlamaForCausalLM", TEXT | {"head_dim": 8, "attention_bias": True, "mlp_bias": True}),
        ("LlamaForCausalLM", TEXT | {"rope_parameters": LLAMA3}),
    ],
)
def test_a_language_models_logits_from_shards(tmp_path, kind, settings):
    model, tokens = saved(tmp_path, kind, settings, max_shard_size="20kB"), padded_tokens(50)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_close(run(tmp_path, tokens, "auto", True), on_tokens(model, tokens).logits, tokens >= 0)


@pytest.mark.parametrize("size", [(16, 16), (8, 28)], ids=["as trained", "resampled"])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ViTForImageClassification", SIZES | {"image_size": 16, "patch_size": 4}),
        ("Dinov2Model", SIZES | {"image_size": 16, "patch_size": 4}),
        ("ResNetModel", RESNET | {"layer_type": "basic"}),
        ("ResNetForImageClassification", RESNET),
        ("ResNetModel", RESNET | {"downsample_in_bottleneck": True}),
    ],
)
def test_an_image_model(tmp_path, kind, settings, size):
    model = saved(tmp_path, kind, settings).base_model
    images = np.random.default_rng(0).standard_normal((2, *size, 3), np.float32)
    options = {"interpolate_pos_encoding": True} if "ViT" in kind else {}
    assert_close(run(tmp_path, images), on_images(model, images, **options))


def test_a_published_sentence_transformer_gives_its_embeddings_on_compiled_kernels():
    name = published("sentence-transformers/all-MiniLM-L6-v2")
    texts = ["Where is my card?", "Überweisung fehlgeschlagen 😀", "", "and so on " * 70]
    fitted = SubwordsInput.fit(
        [column := Column.from_texts(texts)], Subwords.of_model(name, None), 160
    )
    tokens = fitted.transform([column], "")
    theirs = transformers.AutoTokenizer.from_pretrained(name)(
        column.texts(), padding="max_length", truncation=True, max_length=160, return_tensors="np"
    )
    assert np.array_equal(tokens, np.where(theirs.attention_mask, theirs.input_ids, -1))
    hidden = on_tokens(transformers.AutoModel.from_pretrained(name), tokens)[0].numpy()
    sums = (hidden * theirs.attention_mask[..., None]).sum(1)
    expected = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    assert_close(run(name, tokens, "auto", device="cpu"), expected)


@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilbert-base-uncased",
        pytest.param("google-bert/bert-base-uncased", marks=pytest.mark.slow),  # `gamma` and `beta`
        pytest.param("FacebookAI/roberta-base", marks=pytest.mark.slow),
    ],
)
def test_a_published_encoder(name):
    model, tokens = transformers.AutoModel.from_pretrained(published(name)), padded_tokens(30000)
    assert_close(run(name, tokens), on_tokens(model, tokens)[0], tokens >= 0)


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_published_language_model(name):
    model = transformers.AutoModelForCausalLM.from_pretrained(published(name), dtype="float32")
    tokens = padded_tokens(30000)
    assert_close(run(name, tokens, "auto", True), on_tokens(model, tokens).logits, tokens >= 0)


@pytest.mark.parametrize(
    "name",
    [
        "facebook/dinov2-small",
        pytest.param("microsoft/resnet-50", marks=pytest.mark.slow),
        pytest.param("google/vit-base-patch16-224", marks=pytest.mark.slow),
    ],
)
def test_a_published_image_model(name):
    images = np.random.default_rng(0).standard_normal((1, 224, 224, 3), np.float32)
    model = transformers.AutoModel.from_pretrained(published(name))
    assert_close(run(name, images), on_images(model, images))


def test_timms_resnet_matches_the_same_weights_in_transformers():
    from safetensors.torch import load_file

    folder = Published.read(name := published("timm/resnet18.a1_in1k")).folder
    settings = {"hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4, "layer_type": "basic"}
    model = transformers.ResNetModel(transformers.ResNetConfig(**settings)).eval()
    renamed = {}
    for key, array in load_file(folder / "model.safetensors").items():
        *path, own = key.replace("downsample.0", "conv").replace("downsample.1", "bn").split(".")
        kind = "convolution" if path[-1].startswith("conv") else "normalization"
        if len(path) == 3:
            unit = f"layer.{int(path[2][-1]) - 1}" if path[2][-1].isdigit() else "shortcut"
            block = f"encoder.stages.{int(path[0][-1]) - 1}.layers.{path[1]}"
            renamed[f"{block}.{unit}.{kind}.{own}"] = array
        elif path != ["fc"]:
            renamed[f"embedder.embedder.{kind}.{own}"] = array
    model.load_state_dict(renamed)
    images = np.random.default_rng(0).standard_normal((1, 96, 96, 3), np.float32)
    assert_close(run(name, images), on_images(model, images))


def test_a_published_chat_template_gives_the_same_tokens():
    subwords = Subwords.of_model(name := published("HuggingFaceTB/SmolLM2-135M-Instruct"), None)
    turns = ["Hi ", "Hello!", "Was ist 2+2?\n", " Vier"]
    messages = [{"role": ("user", "assistant")[i % 2], "content": x} for i, x in enumerate(turns)]
    theirs = transformers.AutoTokenizer.from_pretrained(name).apply_chat_template
    assert (
        prompt_tokens(subwords, messages[:3])
        == theirs(messages[:3], add_generation_prompt=True)["input_ids"]
    )
    tokens, is_reply = conversation_tokens(subwords, messages, None)
    assert tokens.tolist() == theirs(messages)["input_ids"][:-1]  # a line break follows the end
    assert subwords.decode(tokens[is_reply]).replace("\n", "") == "Hello!<|im_end|> Vier<|im_end|>"


@pytest.mark.parametrize("kind", ["bert", "gpt2", "llama", "dinov2"])
def test_transformers_and_peft_load_what_lora_learned(kind):
    peft, is_causal = pytest.importorskip("peft"), kind in ("gpt2", "llama")
    write_images(), write_chats(), write_reviews()
    data = {"bert": "reviews.csv, target: label", "dinov2": "pictures"}.get(kind, "chats.jsonl")
    config = config_file(f"""
data: {{train: {data}}}
model: [pretrained: {{name: {publish(kind)}, lora: 2, lora_alpha: 3}}{", head" * (not is_causal)}]
train: {{epochs: 1, batch_size: 8, optimizer: {{adam: 0.05}}}}""")
    netcli("train", config, "--device", "reference")
    netcli("export", "runs/config", "--for", "transformers", "-o", "as_transformers")
    netcli("export", "runs/config", "--for", "peft", status=2 * (kind == "dinov2"))
    load = (
        transformers.AutoModelForCausalLM if is_causal else transformers.AutoModel
    ).from_pretrained
    adapted = [] if kind == "dinov2" else [peft.PeftModel.from_pretrained(load(kind), "adapter")]
    images = np.random.default_rng(0).standard_normal((2, 12, 12, 3), np.float32)
    x = images if kind == "dinov2" else padded_tokens(30)[:1]
    start, merged = (
        run(Path(y).resolve(), x, "auto" if is_causal else "none", is_causal)
        for y in (kind, "as_transformers")
    )
    assert np.abs(merged - start).max() > 0.05
    for model in (load("as_transformers"), *adapted):
        found = on_images(model, x) if kind == "dinov2" else on_tokens(model, x)[0]
        assert_close(merged[..., : found.shape[-1]], found)
