"""Tokens a second from a published language model, beside `transformers` and llama.cpp."""

import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks.processes import PROJECT, Launcher
from benchmarks.rounds import interleave
from benchmarks.tables import with_spread

NAME, PROMPT, TOKENS = "HuggingFaceTB/SmolLM2-135M", "The history of Rome begins", 120
# `generate` takes a run, so this trains an adapter for one step, which is then merged.
CONFIG = f"""\
data: {{train: {(PROJECT / "data/shakespeare.txt").as_posix()}, context: 16, validation: 0}}
model: [pretrained: {{name: {NAME}, lora: 1}}]
train: {{steps: 1, batch_size: 1, optimizer: {{sgd: 1e-9}}}}
"""
GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{x}_proj": f"attn_{x}" for x in "qkv"},
    **{f"mlp.{x}_proj": f"ffn_{x}" for x in ("gate", "up", "down")},
}


def compare_generation(scratch: Path, threads: int, rounds: int) -> list[dict[str, str]]:
    """Decode greedily in float32, one sequence. llama.cpp takes part if `llama-bench` is found."""
    launcher, run, gguf = Launcher(threads), scratch / "run", scratch / "model.gguf"
    (config := scratch / "config.yaml").write_text(CONFIG)
    train = [sys.executable, "-m", "netcli", "train", str(config), "--out", str(run), "--json"]
    launcher.read_json(train, {})
    own = [sys.executable, "-m", __name__]
    contenders: dict[str, Callable[[], float]] = {
        "netcli": lambda: launcher.read_json([*own, str(run)], {}),
        "transformers": lambda: launcher.read_json(own, {}),
    }
    if llama := shutil.which("llama-bench"):
        _write_gguf(gguf)
        command = [llama, "-m", str(gguf), "-p", "0", "-n", str(TOKENS), "-r", "2", "-o", "json"]
        contenders["llama.cpp"] = lambda: launcher.read_json(command, {})[0]["avg_ts"]
    results = interleave([*contenders], lambda name: contenders[name](), rounds)
    return [{"": name, "tokens a second": with_spread(x)} for name, x in results.items()]


def _write_gguf(path: Path) -> None:
    """Save the weights for timing only: there is no tokenizer, and the heads are not permuted."""
    import gguf
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    for name, weight in model.named_parameters():
        for theirs, ours in GGUF_NAMES.items():
            name = name.replace(theirs, ours)
        writer.add_tensor(name, weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _by_netcli(run: Path, threads: int) -> Callable[[], int]:
    from netcli.backends import load_backend
    from netcli.checkpoints.trained import TrainedModel
    from netcli.inference.language_model import language_model_for
    from netcli.inference.sampling import Sampling, text_after

    trained = TrainedModel.read(run)
    assert trained.model.preprocessor.text
    prompt = trained.model.preprocessor.text.encode(PROMPT).tolist()
    model = language_model_for(trained, load_backend("cpu", threads), len(prompt), TOKENS)
    # Each token of English gives one piece, and two more pieces end the text.
    return lambda: len([*text_after(model, prompt, Sampling(TOKENS, temperature=0))]) - 2


def _by_transformers(threads: int) -> Callable[[], int]:
    import torch
    import transformers

    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")
    prompt = transformers.AutoTokenizer.from_pretrained(NAME)(PROMPT, return_tensors="pt")

    def generate() -> int:
        with torch.inference_mode():
            tokens = model.generate(**prompt, max_new_tokens=TOKENS, do_sample=False)
        return int(tokens.shape[1] - prompt["input_ids"].shape[1])

    return generate


@click.command()
@click.argument("run", required=False, type=Path)
@click.option("--threads", type=int)
def main(run: Path | None, threads: int) -> None:
    """Print the tokens a second of netcli on `run`, or else of `transformers`, once warm."""
    generate = _by_netcli(run, threads) if run else _by_transformers(threads)
    generate()
    start = time.perf_counter()
    click.echo(generate() / (time.perf_counter() - start))


if __name__ == "__main__":
    main()
