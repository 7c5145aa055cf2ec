"""`transformers` at the same work as netcli, in a process of its own."""

import time

import click
import pandas as pd
import torch
import transformers
from transformers.trainer_pt_utils import LengthGroupedSampler


@click.command()
@click.argument("name")
@click.argument("table")
@click.option("--threads", type=int)
def main(name: str, table: str, threads: int) -> None:
    """Fine-tune for one epoch with `Trainer`'s sampler, collator and optimizer. Save nothing."""
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    frame, tokenizer = pd.read_csv(table), transformers.AutoTokenizer.from_pretrained(name)
    labels, classes = pd.factorize(frame.iloc[:, -1])
    tokens = tokenizer(frame.iloc[:, 0].tolist(), truncation=True)["input_ids"]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=len(classes)
    ).train()
    batches = torch.utils.data.DataLoader(
        [{"input_ids": x, "label": y} for x, y in zip(tokens, labels.tolist(), strict=True)],
        batch_size=32,
        sampler=LengthGroupedSampler(32, lengths=[*map(len, tokens)]),
        collate_fn=transformers.DataCollatorWithPadding(tokenizer),
    )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    start = time.perf_counter()
    for batch in batches:
        model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    click.echo(f"1/1 took {time.perf_counter() - start:.1f} s", err=True)


if __name__ == "__main__":
    main()
