"""What a sweep searches when its config gives no ranges: the rate, and the weights' restraint."""

from typing import Any

from netcli.spec import Config

RATE_FACTOR, PENALTY_FACTOR = 5, 10  # each range reaches this far each way from the config's value


def default_ranges(config: Config) -> dict[str, dict[str, Any]]:
    """Return a `sweep` section. An ensemble's members are searched one beside another."""
    if not config.members:
        return _ranges_of(config)
    return {
        f'ensemble.members.{name}."{key}"': interval
        for name, member in config.members.items()
        for key, interval in _ranges_of(member).items()
    }


def _ranges_of(config: Config) -> dict[str, dict[str, Any]]:
    settings = config.spec.train
    prefix, arguments = f"train.optimizer.{settings.optimizer.name}.", settings.optimizer.arguments
    centres = {
        prefix + "lr": (arguments["lr"], RATE_FACTOR),
        prefix + "weight_decay": (arguments.get("weight_decay"), PENALTY_FACTOR),
        "train.l1": (settings.l1, PENALTY_FACTOR),
        "train.l2": (settings.l2, PENALTY_FACTOR),
    }
    return {
        key: {"low": value / factor, "high": float(value * factor), "log": True}
        for key, (value, factor) in centres.items()
        if isinstance(value, int | float) and value > 0
    }
