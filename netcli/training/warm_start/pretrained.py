"""Starting a `pretrained` layer from an earlier run's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from netcli.checkpoints.checkpoint import Checkpoint
from netcli.errors import Problem, listed
from netcli.model import TrainingStep
from netcli.training.warm_start.transfer import Transfer


def without_new_adapters(transfer: Transfer, training: TrainingStep) -> Transfer:
    """Adapters that the source lacks start as usual, where they change nothing."""
    every = (own.modules.adapters.values() for own in training.forward.pretrained.values())
    adapters = {x for own in every for each in own for x in (each.a, each.b)}
    found = {x for x, each in transfer.stored.items() if each.names[0] in transfer.source.arrays}
    if not adapters.isdisjoint(found):
        return transfer
    return replace(
        transfer,
        states=[x for x in transfer.states if x not in adapters],
        stored={x: each for x, each in transfer.stored.items() if x not in adapters},
    )


def other_model_problems(
    loaded: Sequence[Transfer], training: TrainingStep, earlier: Checkpoint
) -> Iterator[Problem]:
    """Two models can have weights of the same names and shapes, and one would replace the other."""
    for network in training.forward.pretrained.values():
        for each in (x for x in loaded if not network.modules.weights.keys().isdisjoint(x.states)):
            layer, items = each.layer, earlier.config.pretrained
            namesakes = [x for x in items if x.item.name == layer.name.rpartition(".")[2]]
            models = [earlier.config.published.get(x.layer.name, None) for x in namesakes or items]
            if models and not any(map(network.published.is_like, models)):
                names = listed(dict.fromkeys(x.name for x in models))
                yield Problem(
                    f"{each.source.label} was trained from {names}, and this is another model",
                    layer.origin.place,
                    help=f"name that one, or start from this one's own weights with "
                    f"`init_from: {{path: FILE, fresh: [{layer.name}]}}`",
                )
