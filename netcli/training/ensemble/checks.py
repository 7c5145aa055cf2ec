"""Settings that an ensemble cannot honour."""

from netcli.errors import input_error, listed
from netcli.model import TrainingStep
from netcli.spec import Config
from netcli.training.warm_start.source import WarmStartSource


def require_usable_start(config: Config, source: WarmStartSource) -> None:
    place, ensemble = config.document.place("train", "init_from"), config.spec.ensemble
    if source.members and source.members.keys().isdisjoint(config.members):
        hint = f"name a member as there: {listed(source.members, 'or')}"
        raise input_error(f"{source.label} has none of this ensemble's members", place, help=hint)
    is_ordered = source.earlier_run and source.earlier_run.seen.run > 1  # so its rows are unknown
    if is_ordered and ensemble and ensemble.folds > 1:
        raise input_error(
            "the weights in `init_from` may have learned the rows that the folds hold out",
            place,
            help="set `ensemble.folds: 1`, so that rows that are new to them judge the members",
        )


def require_refittable(config: Config, member: Config, training: TrainingStep) -> None:
    schedule, ensemble = training.schedule, config.spec.ensemble
    if ensemble and ensemble.refit and schedule and schedule.on_epoch_end:
        raise input_error(
            "this schedule follows held-out rows, and a refit has none",
            member.document.place("train", "schedule"),
            help="use a schedule such as `cosine`, or set `ensemble.refit: 0`",
        )
