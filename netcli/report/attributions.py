"""The words behind a text's prediction and the regions behind an image's, as Shapley values."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import compress

import numpy as np

from netcli.data import Split
from netcli.data.memory import blocks
from netcli.data.rows import Rows
from netcli.encoders import ClassTarget, SubwordsInput, Target
from netcli.graph import Array
from netcli.inference.explainer import Explainer
from netcli.inference.runner import Inputs
from netcli.inference.shapley import shapley_values
from netcli.readers.column import Column
from netcli.report.data import Attribution, Regions, Words
from netcli.report.row_details import is_image, row_image

MIN_PATHS, MAX_PATHS, MAX_PIXEL_PATHS = 8, 32, 2**19
MAX_TEXTS, MAX_TOKEN_STEPS = 300, 2**22  # the last over all the texts that are evaluated
NGRAMS_A_STEP = 32  # stored values of n-grams that cost about as much as a token of a sequence
MAX_PLAYERS = 256  # of a text's different words; the lightest beyond these count as one
SHOWN_TEXTS, SHOWN_WORDS, SHOWN_CLASSES = 6, 8, 12
PRIOR_USES = 2  # with no effect, so that a word which is seen once ranks lower
SHOWN_IMAGES, GRID = 12, 6
# A pretrained backbone is slow, so it explains less.
BACKBONE_PATHS, BACKBONE_IMAGES, BACKBONE_GRID = 4, 6, 3
MAX_RUNS, MAX_BACKBONE_WORDS = 24, 2**16

_WORD = re.compile(r"\W*(\w.*\w)\W*")  # within its punctuation
_Text = tuple[Inputs, Sequence[str], Array]  # a row, its tokens, and their amounts


def words(explainer: Explainer, sample: Split, rows: Rows) -> Iterator[Words]:
    """Each text is compared with an empty one, for the first target. `rows` are of `sample`."""
    target, inputs = explainer.runner.model.targets[0], explainer.runner.preprocessor.inputs
    by_column = {
        column: _by_stored_values(explainer, sample, rows, name, column, span)
        for name, fitted in inputs.items()
        for column, span in (fitted.word_spans() if len(fitted.row_shape) == 1 else ())
    }
    for fitted in (each for each in inputs.values() if isinstance(each, SubwordsInput)):
        by_column |= {x: _by_encoding_again(explainer, sample, rows, x) for x in fitted.names}
    for column, texts in by_column.items():
        totals, uses = defaultdict[str, Array](lambda: np.zeros(1)), Counter[str]()
        examples = []
        for row, tokens, amounts in texts:
            for token, own in zip(tokens, amounts := amounts[:, explainer.spans[0]], strict=True):
                word = found[1].lower() if (found := _WORD.fullmatch(token)) else token
                totals[word], uses[word] = totals[word] + own, uses[word] + 1
            examples.append(_attribution(explainer, row, amounts, tokens))
        if examples:
            means = {x: totals[x] / (uses[x] + PRIOR_USES) for x in totals}
            joiner = "" if isinstance(examples[0].tokens, str) else " "
            shown = _varied(examples, SHOWN_TEXTS)
            yield Words(column, len(examples), _strongest(target, means), shown, joiner)


def _by_stored_values(
    explainer: Explainer, sample: Split, rows: Rows, name: str, column: str, span: slice
) -> Iterator[_Text]:
    fitted, length, steps = explainer.runner.preprocessor.inputs[name], span.stop - span.start, 0
    for at, tokens in enumerate(fitted.tokens_of(rows.column(column).take(slice(MAX_TEXTS)))):
        if not tokens:
            continue
        row, is_first = sample.inputs_at(sample.positions[at : at + 1]), not steps
        if shares := fitted.token_shares(column, tokens, row[name][0, span]):
            steps += 1 + MIN_PATHS * min(len(shares), MAX_PLAYERS) * length // NGRAMS_A_STEP
        else:
            tokens = tokens[:length]
            steps += MIN_PATHS * len(tokens) * length
        if steps > MAX_TOKEN_STEPS and not is_first:
            return
        if shares:
            yield row, tokens, _by_ngrams(explainer, row, name, span, tokens, shares)
        else:
            yield row, tokens, _by_position(explainer, row, name, span, len(tokens))


def _by_encoding_again(
    explainer: Explainer, sample: Split, rows: Rows, column: str
) -> Iterator[_Text]:
    """For a published tokenizer, words leave the text itself. Those of a long one go in runs."""
    preprocessor, work = explainer.runner.preprocessor, 0
    readers = [name for name in preprocessor.inputs if column in preprocessor.columns_of(name)]

    def predict(at: int, tokens: list[str], players: Array, present: dict[str, Array]) -> Array:
        texts = [" ".join(compress(tokens, own[players])) for own in present[column]]
        copies, changed = np.full(len(texts), at), Column.from_texts(texts, column)
        encoded = sample.inputs_at(sample.positions[copies])
        for name, values in rows.take(copies).inputs.items():
            if name in readers:
                columns = [changed if each.name == column else each for each in values]
                encoded[name] = preprocessor.inputs[name].transform(columns, rows.file)
        return explainer.values(encoded)

    for at, text in enumerate(rows.column(column).take(slice(MAX_TEXTS)).texts()):
        if not (count := min(len(tokens := text.split()), MAX_RUNS)):
            continue
        players = np.arange(len(tokens)) * count // len(tokens)
        ends = {column: np.ones((1, count))}, {column: np.zeros((BACKBONE_PATHS, count))}
        (amounts,) = shapley_values(
            partial(predict, at, tokens, players), *ends, {column: np.arange(count)}
        )
        row = sample.inputs_at(sample.positions[at : at + 1])
        yield row, tokens, amounts[players] / np.bincount(players)[players, None]
        if (work := work + BACKBONE_PATHS * count * len(tokens)) > MAX_BACKBONE_WORDS:
            return


def _by_position(explainer: Explainer, row: Inputs, name: str, span: slice, count: int) -> Array:
    """Return the amounts of `count` tokens, which are the last values of `span`."""
    players, blank = np.zeros(row[name].shape[1:], np.intp), row[name].copy()
    players[span.stop - count : span.stop] = np.arange(1, count + 1)
    blank[:, span] = 0
    return _contributions(explainer, row, name, blank, players, MIN_PATHS)


def _by_ngrams(
    explainer: Explainer,
    row: Inputs,
    name: str,
    span: slice,
    tokens: Sequence[str],
    shares: Mapping[str, Mapping[int, float]],
) -> Array:
    """Return the amounts of `tokens`. An absent word takes its `shares` of the weights with it."""
    values = row[name][0, span]
    ranked = sorted(shares, key=lambda x: -sum(values[at] * part for at, part in shares[x].items()))
    player_of = {word: min(at, MAX_PLAYERS - 1) for at, word in enumerate(ranked)}
    count = min(len(ranked), MAX_PLAYERS)
    fractions = np.zeros((count, len(values)), values.dtype)
    for word, own in shares.items():
        fractions[player_of[word], list(own)] += list(own.values())

    def predict(words: dict[str, Array]) -> Array:
        is_absent, found = words[name], []
        for block in blocks(len(is_absent), row[name].size):
            rows = {key: x.repeat(len(is_absent[block]), axis=0) for key, x in row.items()}
            rows[name][:, span] *= 1 - is_absent[block] @ fractions
            found.append(explainer.values(rows))
        return np.concatenate(found)

    whole, empty = np.zeros((1, count), values.dtype), np.ones((MIN_PATHS, count), values.dtype)
    (amounts,) = shapley_values(predict, {name: whole}, {name: empty}, {name: np.arange(count)})
    players = np.array([player_of[token] for token in tokens])
    return np.asarray(amounts[players] / np.bincount(players)[players, None])


def regions(explainer: Explainer, sample: Split) -> Iterator[Regions]:
    """The first image of each row is compared with the mean one, for the first target."""
    preprocessor, is_slow = explainer.runner.preprocessor, explainer.runner.model.backbones
    count, grid = (BACKBONE_IMAGES, BACKBONE_GRID) if is_slow else (SHOWN_IMAGES, GRID)
    for name in [name for name, each in preprocessor.inputs.items() if is_image(each)][:1]:
        shape = preprocessor.inputs[name].row_shape
        down, across = (np.arange(size) * min(grid, size) // size for size in shape[:2])
        squares = down[:, None] * (across[-1] + 1) + across
        players = np.broadcast_to(1 + squares.reshape(*shape[:2], *[1] * (len(shape) - 2)), shape)
        blank, examples, images = explainer.background[name].mean(axis=0, keepdims=True), [], []
        paths = int(np.clip(MAX_PIXEL_PATHS // players.size, MIN_PATHS, MAX_PATHS)) // 2 * 2
        paths = BACKBONE_PATHS if is_slow else paths
        for at in sample.positions[:count, None]:
            row = sample.inputs_at(at)
            amounts = _contributions(explainer, row, name, blank, players, paths)[
                :, explainer.spans[0]
            ]
            examples.append(_attribution(explainer, row, amounts, ()))
            images.append(np.asarray(row_image(sample, at, preprocessor)))
        yield Regions(squares, images, examples)


def _contributions(
    explainer: Explainer, row: Inputs, name: str, blank: Array, players: Array, paths: int
) -> Array:
    """Return the amounts of the `players` from 1, as one input goes from `blank` to the row's."""
    starts = {key: (blank if key == name else x).repeat(paths, axis=0) for key, x in row.items()}
    owners = {key: np.zeros(x.shape[1:], np.intp) for key, x in row.items()} | {name: players}
    return np.asarray(explainer.contributions(row, owners, starts)[0, 1:])


def _attribution(
    explainer: Explainer, row: Inputs, amounts: Array, tokens: Sequence[str]
) -> Attribution:
    """Keep the amounts for the likeliest class, or for the mean of the numbers."""
    target = explainer.runner.model.targets[0]
    values = explainer.values({name: x.copy() for name, x in row.items()})[0, explainer.spans[0]]
    if not target.class_names:
        return Attribution(None, float(values.mean()), amounts.mean(axis=1), tokens)
    at = int(values.argmax())
    return Attribution(target.class_names[at], float(values[at]), amounts[:, at], tokens)


def _varied(examples: list[Attribution], count: int) -> list[Attribution]:
    """Take the classes in turn."""
    turns, seen = [], Counter[str | None]()
    for each in examples:
        turns.append(seen[each.outcome])
        seen[each.outcome] += 1
    return [examples[at] for at in np.argsort(turns, kind="stable")[:count]]


def _strongest(target: Target, means: dict[str, Array]) -> dict[str, list[str]]:
    """Return the words that most favour each common class, or that raise and lower a number."""
    tokens, amounts = list(means), np.array(list(means.values()))
    sides = {"higher": amounts.mean(axis=1), "lower": -amounts.mean(axis=1)}
    if names := target.class_names:
        common = np.array(target.frequencies) if isinstance(target, ClassTarget) else amounts.max(0)
        shown = np.sort(np.argsort(-common, kind="stable")[:SHOWN_CLASSES])
        sides = {names[at]: amounts[:, at] for at in shown}
    return {
        side: [
            tokens[at]
            for at in np.argsort(-x, kind="stable")[:SHOWN_WORDS]
            if x[at] > x.max() / 10 > 0
        ]
        for side, x in sides.items()
    }
