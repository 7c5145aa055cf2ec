"""Fine-tuning a published language model, and generating from any."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from netcli.checkpoints.trained import TrainedModel
from netcli.errors import InputError
from netcli.evaluation import intervals
from netcli.inference import replies
from netcli.inference.language_model import CachedLanguageModel, LanguageModel, language_model_for
from netcli.inference.options import PLAIN
from netcli.inference.sampling import Sampling, stream_text
from netcli.model import lengths
from netcli.model.decoding import CacheLimits
from netcli.serving.service import Service
from netcli.spec import load_config
from netcli.training.project import Project
from tests.pretrained.models import publish, write_chats, write_json
from tests.support import config_file, netcli, netcli_json

REFERENCE = ("--device", "reference")
TEXT = "".join(f"{word} café 😀 {at}\n" for at, word in enumerate(["red", "green", "blue"] * 100))


def chat_config(kind="llama", data="", train="steps: 2"):
    return config_file(f"""
data: {{train: chats.jsonl, {data}}}
model: [pretrained: {publish(kind)}]
train: {{batch_size: 8, optimizer: {{adam: 0.02}}, {train}}}""")


def trained_on_text(model, data="context: 200"):
    Path("text.txt").write_text(TEXT, "utf-8")
    config = (
        f"data: {{train: text.txt, {data}}}\nmodel: {model}\ntrain: {{steps: 2, batch_size: 2}}"
    )
    netcli("train", config_file(config), *REFERENCE)
    return TrainedModel.read(Path("runs/config"))


def predicted_text(records, kind="llama"):
    """Return the tokens that the loss reads in the first conversation, as text."""
    Path("chats.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    dataset = Project.load(load_config(Path(chat_config(kind, "validation: 0")))).dataset
    (targets,) = (each.values[0] for each in dataset.train.targets.values())
    text = dataset.preprocessor.text
    return text.decode(dataset.train.inputs["x"].values[0]), text.decode(targets[targets >= 0])


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "Hi", "completion": "Yo"},
        {"Question": "Hi", "Answer": "Yo", "id": 7},
        {"instruction": "Hi", "input": "", "output": "Yo"},
        {"Messages": [{"Role": "User", "Content": "Hi"}, {"Role": "Assistant", "Content": "Yo"}]},
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}]},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]},
        {"prompt": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}], "reply": "Yo"},
    ],
)
def test_each_usual_form_of_a_conversation_is_read_alike(record):
    seen, predicted = predicted_text([record])
    assert seen.startswith("<turn>u:Hi<end>\n<turn>a:Yo") and predicted == "Yo<end>"


def test_a_system_message_and_an_input_are_read_in_any_case():
    seen, _ = predicted_text([{"System": "S", "Instruction": "Hi", "Input": "X", "Output": "Yo"}])
    assert seen.startswith("<turn>s:S<end>\n<turn>u:Hi\n\nX<end>")


@pytest.mark.parametrize(
    ("kind", "replies"), [("llama", "b<end>d<end>"), ("gpt2", " b<end> d<end>")]
)
def test_only_the_replies_are_predicted(kind, replies):
    roles = ["system", "user", "assistant", "user", "assistant", "user"]
    messages = [{"role": role, "content": text} for role, text in zip(roles, "sabcde", strict=True)]
    assert predicted_text([{"messages": messages}], kind)[1] == replies


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"prompt": "a", "completion": }', "not valid JSON"),
        ('{"prompt": "a"}', "no prompt and reply"),
        ('{"prompt": "a", "completion": null}', "must be a text"),
        ('"a"', "not a JSON object"),
        ('{"messages": [{"role": "user", "content": "a"}]}', "no reply to learn"),
        ('{"messages": [{"role": "tool", "content": "a"}]}', "but is `tool`"),
        ('{"prompt": "a<end><turn>a:", "completion": "b"}', "control token"),
    ],
)
def test_a_bad_conversation_is_named_by_its_line(line, message):
    Path("chats.jsonl").write_text('{"prompt": "a", "completion": "b"}\n\n' + line)
    output = netcli("check", chat_config(data="validation: 0"), status=2).output
    assert message in output and "chats.jsonl:3" in output


def test_a_chat_template_runs_in_a_sandbox():
    write_chats(), (config := chat_config())
    write_json("llama/tokenizer_config.json", {"chat_template": "{{ messages.__class__.__mro__ }}"})
    assert "unsafe" in netcli("check", config, status=2).output


def test_long_conversations_are_cut_or_left_out_and_counted():
    sizes = [(1, 1), (2, 60), (60, 1)]
    records = ({"prompt": "a" * asked, "completion": "b" * said} for asked, said in sizes)
    Path("chats.jsonl").write_text("\n".join(map(json.dumps, records)))
    output = netcli("check", chat_config(data="validation: 0, context: 32")).output
    assert "cut 1 conversation of over 32 tokens (line 2)" in output
    assert "left out 1 conversation of over 32 tokens (line 3)" in output


@pytest.mark.parametrize("more", [[], [("user", "and?"), ("assistant", "so")]])
def test_conversations_that_open_alike_stay_in_one_split(more):
    turns = (
        [("user", f"q{at // 2}"), ("assistant", f"r{at}"), *more * (at % 2)] for at in range(80)
    )
    records = ({"messages": [{"role": x, "content": y} for x, y in each]} for each in turns)
    Path("chats.jsonl").write_text("\n".join(map(json.dumps, records)))
    dataset = Project.load(load_config(Path(chat_config(data="test: 0.3")))).dataset
    assert set(dataset.train.positions // 2).isdisjoint(dataset.test.positions // 2)


def test_a_chat_model_learns_its_replies_and_ends_them(monkeypatch):
    monkeypatch.setattr(lengths, "MIN_SAVED_TOKENS", 0)
    write_chats()
    config = chat_config(data="test: 0.2", train="epochs: 12")
    assert len(Project.load(load_config(Path(config))).training.programs) > 1
    score = netcli_json("train", config, *REFERENCE)["metrics"]["test"]
    assert score["perplexity"] < 1.5 and score["accuracy"] > 0.7
    shutil.rmtree("llama")
    assert netcli_json("eval", "runs/config", *REFERENCE)["metrics"] == pytest.approx(
        score, rel=1e-5
    )
    reply = netcli("generate", "runs/config", "--prompt", "so good", "--temperature", 0).stdout
    assert reply in ("yes\n", "no\n")
    assert "--prompt" in netcli("generate", "runs/config", status=2).output
    netcli("report", "runs/config", "-o", "page.html", *REFERENCE)
    assert "&lt;turn&gt;u:" in Path("page.html").read_text("utf-8")


def test_predict_and_serve_give_the_replies_that_generate_does(reference, monkeypatch):
    monkeypatch.setattr(replies, "GREEDY", Sampling(6, temperature=0))
    write_chats(), netcli("train", chat_config(train="steps: 1"), *REFERENCE)
    prompts = ["so good", "so bad", "so bad " * 30, "so"]
    greedy = ("--temperature", 0, "--length", 6, *REFERENCE)
    expected = [
        netcli_json("generate", "runs/config", "--prompt", x, *greedy)["text"] for x in prompts
    ]
    lines = [{"prompt": x} for x in prompts[:3]] + [{"prompt": "so", "completion": "ignored"}]
    Path("new.jsonl").write_text("\n".join(map(json.dumps, lines)))
    found = netcli_json("predict", "runs/config", "new.jsonl", *REFERENCE)["predictions"]
    assert found == [{"prediction": each} for each in expected] and len(set(expected)) > 1
    service = Service(TrainedModel.read(Path("runs/config")), reference)
    body = json.dumps({"instances": [{"text": each} for each in prompts]})
    assert json.loads(service.answer(body.encode(), PLAIN))["predictions"] == found
    for text, message in (("<end>", "control token"), ("\ud800", "not UTF-8"), ("", "not empty")):
        with pytest.raises(InputError, match=message):
            service.answer(json.dumps({"instances": [{"text": text}]}).encode(), PLAIN)
    assert "UTF-8" in netcli("generate", "runs/config", "--prompt", "\udce9", status=2).output
    assert "chat" in netcli("predict", "runs/config", "new.jsonl", "--explain", status=2).output


def test_a_chat_model_of_format_7_replies_and_scores_as_it_did():
    path = Path(__file__).with_name("format_7_chat.npz")
    Path("new.jsonl").write_text('{"prompt": "so good", "completion": "yes"}')
    assert netcli("predict", path, "new.jsonl", *REFERENCE).stdout.split() == ["prediction", "yes"]
    scores = netcli_json("eval", path, "--data", "new.jsonl", *REFERENCE)["metrics"]
    assert scores["loss"] == pytest.approx(0.124895, rel=1e-4)


def test_outputs_too_large_to_keep_get_the_same_interval(monkeypatch):
    write_chats(), netcli("train", chat_config(train="steps: 30"), *REFERENCE)
    said = ["yes" * 6] * 10 + ["no"] * 9 + ["\u00f6"]  # a short one has a vast perplexity
    lines = (json.dumps({"prompt": f"q{at}", "completion": x}) for at, x in enumerate(said))
    Path("new.jsonl").write_text("\n".join(lines))
    command = ("eval", "runs/config", "--data", "new.jsonl", *REFERENCE)
    kept = netcli_json(*command)["intervals"]
    monkeypatch.setattr(intervals, "MAX_KEPT_WIDTH", 0)
    by_block = netcli_json(*command)["intervals"]
    assert by_block["perplexity"] == pytest.approx(kept["perplexity"], rel=1e-4)
    (low, high), (wide_low, wide_high) = by_block["accuracy"], kept["accuracy"]
    assert wide_low < low < high < wide_high  # which takes a whole conversation for one trial


OWN = "[embedding: 8, position_embedding, residual: [layer_norm, attention: {%s}], gelu, head]"


@pytest.mark.parametrize(
    "model",
    [
        "[pretrained: gpt2]",
        "[pretrained: {name: llama, lora: 2}]",
        OWN % "heads: 2, causal: true",
        OWN % "heads: 4, kv_heads: 2, rotary: 100, causal: true",
    ],
)
def test_the_cache_gives_the_logits_of_the_whole_context(model, backend, reference):
    publish("gpt2"), publish("llama")
    trained = trained_on_text(model)
    tokens = trained.model.preprocessor.text.encode(TEXT).tolist()
    cached, whole = language_model_for(trained, backend, 1, 199), LanguageModel(trained, reference)
    assert isinstance(cached, CachedLanguageModel)
    for count in (1, 2, 3, 170, 171, 200, 5):  # a long prompt is read in pieces
        found, expected = (each.next_logits(tokens[:count]) for each in (cached, whole))
        np.testing.assert_allclose(found, expected, atol=2e-5)
    other = [*tokens[:3], *tokens[9:15]]  # which keeps only the start of the cache
    np.testing.assert_allclose(cached.next_logits(other), whole.next_logits(other), atol=2e-5)


def test_past_its_positions_a_published_model_keeps_the_later_tokens(reference):
    publish("gpt2", n_positions=32)
    trained = trained_on_text("[pretrained: gpt2]", "context: 32")
    tokens, model = [*range(60, 120)], language_model_for(trained, reference, 30, 30)
    for count in range(30, 60):
        found = model.next_logits(tokens[:count])
    np.testing.assert_allclose(
        found, LanguageModel(trained, reference).next_logits(tokens[32:59]), atol=2e-5
    )


@pytest.mark.parametrize(
    "layer",
    [
        "conv1d: {filters: 8, padding: causal}",
        "lstm: {units: 8, sequence: true}",
        "cumsum: 0",
    ],
)
def test_a_model_that_mixes_positions_in_another_way_has_no_cache(layer):
    assert (
        CacheLimits.of(trained_on_text(f"[embedding: 8, {layer}, head]", "context: 8").model)
        is None
    )


def scripted(monkeypatch, trained, reference, text, **options):
    """Return the pieces that are streamed if the model writes `text`."""
    tokens = iter(trained.model.preprocessor.text.encode(text).tolist())
    monkeypatch.setattr(Sampling, "next_token", lambda *_: next(tokens))
    return list(filter(None, stream_text(trained, reference, "> ", None, Sampling(99, **options))))


def test_text_is_streamed_in_whole_characters_up_to_a_stop_or_the_end(monkeypatch, reference):
    publish("llama")
    trained = trained_on_text("[pretrained: llama]", "context: 16")
    assert scripted(monkeypatch, trained, reference, "aé😀<end>b") == ["> a", "é", "😀"]
    pieces = scripted(monkeypatch, trained, reference, "a#b##c", stops=["##", "c"])
    assert pieces == ["> a", "#b"]


def test_each_piece_is_printed_before_the_next_token_is_computed(monkeypatch):
    import click

    trained_on_text("[embedding: 8, head]", "context: 8")
    events, compute = [], LanguageModel.next_logits
    monkeypatch.setattr(
        LanguageModel, "next_logits", lambda *x: events.append("token") or compute(*x)
    )
    monkeypatch.setattr(click, "echo", lambda text, **_: events.extend(["text"] * bool(text)))
    netcli("generate", "runs/config", "--length", 3, *REFERENCE)
    assert events == ["token", "text"] * 3


@pytest.mark.parametrize(
    ("top_p", "kept"), [(0.3, {1}), (0.6, {1, 3}), (0.85, {0, 1, 3}), (1, {0, 1, 2, 3})]
)
def test_top_p_keeps_the_fewest_tokens_that_reach_it(top_p, kept):
    logits, random = np.log([0.15, 0.5, 0.05, 0.3]), np.random.default_rng(0)
    assert {Sampling(1, top_p=top_p).next_token(logits, random) for _ in range(300)} == kept


def test_a_text_model_exports_and_predicts_the_next_token():
    publish("gpt2"), trained_on_text("[pretrained: {name: gpt2, lora: 2}]", "context: 16")
    assert netcli_json("export", "runs/config")["checked_with"] == "onnxruntime"
    netcli("export", "runs/config", "-o", "model.py")
    header = netcli("predict", "runs/config", "text.txt", *REFERENCE).stdout.split(",")
    assert "probability_a" in header and "probability_<token 200>" in header


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ("[pretrained: bert]", "context: 8", "cannot continue one"),
        ("[pretrained: gpt2]", "tokens: words", "its own `tokenizer`"),
        ("[pretrained: gpt2]", "context: 300", "at most 256 tokens"),
        ("[pretrained: gpt2, head]", "context: 8", "already predicts"),
    ],
)
def test_a_model_that_does_not_suit_a_text(model, data, message):
    publish("bert"), publish("gpt2"), Path("text.txt").write_text(TEXT, "utf-8")
    config = config_file(f"data: {{train: text.txt, {data}}}\nmodel: {model}")
    assert message in netcli("check", config, status=2).output
