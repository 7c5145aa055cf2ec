"""Choosing the size of a table's ensemble, from an estimate of the time that it takes to train.

The estimate is a formula, not a measurement, so that the same command writes the same config. It
assumes that no member stops early, and a core somewhat slower than the one that it was fitted on.
"""

import math
from dataclasses import replace

from netcli.autoconfig.draft import by_size
from netcli.autoconfig.ensemble import Member, Recipe, TableShape

FOLDS = {0: 5, 5000: 3, 50_000: 1}  # by the fewest rows, as is the next
REFITS = {0: 4, 5000: 3, 50_000: 1}
# Each network stores its own vectors for n-grams, and a linear one gains little from its copies.
TEXT_FOLDS = {0: 5, 500: 3, 5000: 1}
SMALL_TABLES = 2**19  # weights for n-grams, up to which a mixed table has the usual networks
MAX_TEXT_WEIGHTS = 2**25  # in all the networks, beyond which more time buys no more of them
CHEAP_SECONDS, MAX_DEFAULT_SECONDS = 30.0, 300.0  # on one core
MAX_EPOCHS = 1000

# Seconds on one core.
START = 2.0
COMPILE = {"realmlp": 5.0, "tabm": 2.5, "linear": 1.0, "ngrams": 1.0}
LOAD_CELL = 2e-7
WEIGHT = 7e-11  # for a row, forward and backward; an update costs as much as `UPDATE_ROWS` rows
FEATURE, PERIODIC_NUMBER = 5e-9, 6e-8  # for a row
LOAD_TEXT_BYTE = 2e-6
NGRAM, NGRAM_UNIT = 8e-9, 5e-10  # for each slot of a row, forward and backward
NGRAM_WEIGHT = 2e-9  # for an update
UPDATE_ROWS = 48
CHECK_EPOCHS = 5  # all the checks cost as much as training so often on the rows that they score
PERIODIC_UNITS, PIECEWISE_UNITS = 3, 8  # the layers' defaults
COMPILERS = 2  # processes beyond this gain little


def default_recipe(shape: TableShape) -> Recipe:
    """Return the usual ensemble, with more members if they are cheap, or less if it is slow."""
    usual = _usual(shape)
    if not shape.texts and estimate_seconds(richer := _larger(usual)[0], 1) <= CHEAP_SECONDS:
        return richer
    return _first_within([usual, *_smaller(usual)], MAX_DEFAULT_SECONDS, 1)


def recipe_within(shape: TableShape, seconds: float, cores: int) -> Recipe:
    """Return the largest ensemble that trains within `seconds`, or else the smallest."""
    usual = _usual(shape)
    return _first_within([*reversed(_larger(usual)), usual, *_smaller(usual)], seconds, cores)


def _usual(shape: TableShape) -> Recipe:
    if shape.is_text or shape.text_weights > SMALL_TABLES:
        return Recipe(shape, 2 if shape.is_text else 3, by_size(TEXT_FOLDS, shape.rows), 1)
    return Recipe(shape, 3, by_size(FOLDS, shape.rows), by_size(REFITS, shape.rows))


def _first_within(recipes: list[Recipe], seconds: float, cores: int) -> Recipe:
    return next((x for x in recipes if estimate_seconds(x, cores) <= seconds), recipes[-1])


def _smaller(usual: Recipe) -> list[Recipe]:
    """Give up folds, then members, and then width and steps. Few rows keep some folds."""
    fewer = replace(usual, folds=3 if usual.folds > 3 else 1, refit=min(usual.refit, 2))
    lone = replace(fewer, members=1)
    narrow = (replace(lone, refit=1, units=64, length=2.0**-power) for power in range(8))
    return [fewer, lone, *narrow]


def _larger(usual: Recipe) -> list[Recipe]:
    """Grow by turns in members, steps, folds and width, each of which soon gains little alone."""
    growth = [
        {"members": 5, "refit": 2 * usual.refit},
        {"length": 2},
        {"folds": 5 if usual.folds > 1 else 1, "refit": 3 * usual.refit},
        {"units": 256},
        {"members": 8, "refit": 5 * usual.refit},
        {"length": 4},
        {"folds": 10 if usual.folds > 1 else 3, "refit": 20},
        {"length": 8},
        {"units": 384, "refit": 30},
        {"length": 16},
    ]
    recipes = [usual]
    for changes in growth:
        grown = replace(recipes[-1], **changes)  # type: ignore[arg-type]
        epochs = (
            grown.steps(next(iter(grown.chosen.values()))) * grown.batch_size / usual.shape.rows
        )
        networks = len(grown.chosen) * grown.folds + grown.refit
        is_small = networks * usual.shape.text_weights <= MAX_TEXT_WEIGHTS
        if epochs <= MAX_EPOCHS if "length" in changes else is_small:
            recipes.append(grown)
    return recipes[1:]


def estimate_seconds(recipe: Recipe, cores: int) -> float:
    """Estimate the time that `netcli train` takes, with nothing compiled yet."""
    shape, members = recipe.shape, recipe.chosen.values()
    kinds = {member.kind for member in members}
    networks = [_network_seconds(recipe, member) for member in members]
    busy = min(cores, len(networks) * recipe.folds)
    refits = (recipe.refit + (len(networks) > 1)) * max(networks)  # each member's share rounds up
    return (
        START
        + LOAD_CELL * shape.rows * (shape.numbers + math.sqrt(shape.others))
        + LOAD_TEXT_BYTE * sum(each.size for each in shape.texts)
        + sum(COMPILE[kind] for kind in kinds) / math.sqrt(min(cores, COMPILERS))
        + max(recipe.folds * sum(networks) / busy, max(networks))
        + max(refits / cores, max(networks))
    )


def _network_seconds(recipe: Recipe, member: Member) -> float:
    shape, units = recipe.shape, recipe.units
    features = shape.numbers * (1 + shape.bins) + shape.others
    row = FEATURE * features
    match member.kind:
        case "realmlp":
            weights = units * (features + PERIODIC_UNITS * shape.numbers + 2 * units)
            row += PERIODIC_NUMBER * shape.numbers
        case "tabm":
            weights = units * (shape.numbers * (1 + PIECEWISE_UNITS) + shape.others + units)
        case _:
            weights, units = 0, features
    row += WEIGHT * (weights + units * shape.outputs) * (1 + UPDATE_ROWS / recipe.batch_size)
    for text in shape.texts:
        row += text.slots * (NGRAM + NGRAM_UNIT * text.units)
        row += NGRAM_WEIGHT * text.ngrams * text.units / recipe.batch_size
    rows = recipe.steps(member) * recipe.batch_size
    judging = shape.rows / (recipe.folds if recipe.folds > 1 else 10)
    return row * (rows + CHECK_EPOCHS * judging)
