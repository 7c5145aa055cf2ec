"""Shapley values of any function of encoded rows, by sampling orders of the players.

A path starts at a background row, and takes the explained row's values one player at a time. Each
player is credited with the change that it makes, so the credits add up along every path.
"""

from collections.abc import Callable, Mapping

import numpy as np

from netcli.data.memory import blocks
from netcli.graph import Array
from netcli.inference.runner import Inputs

Function = Callable[[dict[str, Array]], Array]  # gives a float64 vector for each row


def player_orders(paths: int, players: int) -> Array:
    """Return each player's turn on each path. Neighbouring paths run in opposite orders.

    That is exact for interactions of two players, if the two paths start alike. Among the pairs,
    each player's turns are spread evenly.
    """
    random, pairs = np.random.default_rng(0), paths // 2
    strata = random.permuted(np.tile(np.arange(pairs), (players, 1)), axis=1).T
    turns = (strata + random.random((pairs, players))).argsort(axis=1).argsort(axis=1)
    return np.stack([turns, players - 1 - turns], axis=1).reshape(paths, players)


def shapley_values(
    function: Function, rows: Inputs, background: Inputs, owners: Mapping[str, Array]
) -> Array:
    """Return the contributions by row, player and value of `function`.

    `owners` has the player, from 0, of each value in a row of each input. `background` has an even
    number of rows, each of which starts one path.
    """
    players = 1 + max(int(each.max()) for each in owners.values())
    starts = function({name: x.copy() for name, x in background.items()})
    ends = function({name: x.copy() for name, x in rows.items()})
    turns = player_orders(len(starts), players)
    width = max(starts.shape[1] * (players + 1), sum(each.size for each in owners.values()))
    parts = []
    for block in blocks(len(ends), len(starts) * width):
        own = {name: x[block] for name, x in rows.items()}
        values = _path_values(function, own, background, owners, turns, starts, ends[block])
        steps = np.take_along_axis(np.diff(values, axis=2), turns[None, :, :, None], axis=2)
        parts.append(steps.mean(axis=1))
    return np.concatenate(parts)


def _path_values(
    function: Function,
    rows: Inputs,
    background: Inputs,
    owners: Mapping[str, Array],
    turns: Array,
    starts: Array,
    ends: Array,
) -> Array:
    """Return the function by row, path and turns taken. A turn that changes nothing is skipped."""
    paths, players = turns.shape
    is_change = np.zeros((len(ends), paths, players + 1), bool)
    for name, own in rows.items():
        order = owners[name].argsort(axis=None, kind="stable")
        present, firsts = np.unique(owners[name].ravel()[order], return_index=True)
        differs = (own[:, None] != background[name]).reshape(len(own), paths, -1)[..., order]
        steps = slice(None), np.arange(paths)[:, None], turns[:, present] + 1
        is_change[steps] |= np.logical_or.reduceat(differs, firsts, axis=2)
    latest = np.maximum.accumulate(is_change * np.arange(players + 1), axis=2)
    values = np.empty((*is_change.shape, starts.shape[1]))
    values[:], values[:, :, 0] = ends[:, None, None], starts
    points = np.argwhere(is_change & (latest < latest[..., -1:]))
    width = sum(each.size for each in owners.values())
    for row, path, taken in (points[block].T for block in blocks(len(points), width)):
        mixed = {}
        for name, own in rows.items():
            is_taken = (turns[path] < taken[:, None])[:, owners[name]]
            mixed[name] = np.where(is_taken, own[row], background[name][path])
        values[row, path, taken] = function(mixed)
    return np.take_along_axis(values, latest[..., None], axis=2)
