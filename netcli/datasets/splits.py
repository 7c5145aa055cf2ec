"""Dealing a source's rows into training, validation and test."""

import numpy as np

SPLIT_STREAM = 100


def split_rows(
    classes: np.ndarray, fractions: dict[str, float], stratified: bool, seed: int
) -> dict[str, np.ndarray]:
    """Shuffled row indices for each of `fractions`, in turn, and the rest under `train`.

    `classes` numbers each row's class. Every class keeps a row in `train`.
    """
    count = len(classes)
    # NumPy keeps a generator's raw bits the same across releases, but not its `permutation`.
    bits = np.random.default_rng([seed, SPLIT_STREAM]).bit_generator.random_raw(count)
    shuffled = np.argsort(bits, kind="stable")
    classes = classes[shuffled]

    sizes = np.bincount(classes)
    ranks = np.empty(count)
    ranks[np.argsort(classes, kind="stable")] = np.arange(count)
    ranks -= (np.cumsum(sizes) - sizes)[classes]  # each row's turn within its class
    # Spacing each class evenly over 0..1 gives any stretch of the queue the classes' proportions.
    turns = (ranks + 0.5) / sizes[classes] if stratified else np.zeros(count)
    spare = np.flatnonzero(ranks < sizes[classes] - 1)
    queue = spare[np.argsort(turns[spare], kind="stable")]

    splits = {}
    is_training = np.ones(count, dtype=bool)
    for name, fraction in fractions.items():
        taken, queue = np.split(queue, [round(fraction * count)])
        splits[name] = shuffled[np.sort(taken)]
        is_training[taken] = False
    return {"train": shuffled[is_training], **splits}
