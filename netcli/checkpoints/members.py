"""A description of a saved ensemble's members, for people and for `--json`."""

from dataclasses import dataclass, replace

from netcli.checkpoints.trained import TrainedModel
from netcli.errors import counted, figure
from netcli.model.diagram import outline_of
from netcli.model.ensemble import Network


@dataclass(frozen=True)
class MemberSummary:
    name: str
    weight: float
    networks: int  # in the checkpoint; none if it has no weight
    parameters: int  # of each network, without any frozen backbone
    best_step: int
    score: float | None  # the monitored metric at that step, on the rows that judged it
    frozen_parameters: int  # of the backbones that it shares


def summarise_members(trained: TrainedModel) -> list[MemberSummary]:
    """Return the members in the config's order, or none if the model is not an ensemble."""
    record, summaries = trained.checkpoint.ensemble, []
    for name, member in record.members.items() if record else ():
        alone = replace(trained.model, networks=(Network(member=name, number=1),))
        count = sum(each.member == name for each in trained.model.networks)
        outline = outline_of(alone, trained.batch_size)
        own, shared = outline.parameters - outline.shared_parameters, outline.shared_parameters
        summaries.append(
            MemberSummary(name, member.weight, count, own, member.step, member.score, shared)
        )
    return summaries


def total_parameters(members: list[MemberSummary]) -> int:
    shared = max((each.frozen_parameters for each in members), default=0)
    return shared + sum(each.networks * each.parameters for each in members)


def describe_ensemble(members: list[MemberSummary]) -> str:
    networks = counted(sum(each.networks for each in members), "network")
    return f"an ensemble of {networks}: {counted(total_parameters(members), 'parameter')}"


def member_table(members: list[MemberSummary], monitor: str) -> list[list[str]]:
    """Return a heading, and a row for each member."""
    rows = [
        [
            each.name,
            f"{each.weight:.0%}",
            f"{each.networks:,}",
            f"{each.parameters:,}",
            f"{each.best_step:,}",
            "none" if each.score is None else figure(each.score),
        ]
        for each in members
    ]
    heading = ["member", "weight", "networks", "parameters", "best step", f"validation {monitor}"]
    return [heading, *rows]
