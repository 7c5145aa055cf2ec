"""The `ensemble` section, and the config that each of its members stands for."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from netcli.documents.document import Document
from netcli.documents.section import FieldError, Section
from netcli.errors import Place, input_error, listed
from netcli.nn.declare import Doc
from netcli.spec.located import Located
from netcli.spec.overrides import KEY, assign

MAX_NETWORKS = 500
LONE_MEMBER = "model"  # the name of the only member, if the config lists none
OWN_SECTIONS = ("model", "blocks", "networks", "loss", "train")
SHARED_TRAIN_KEYS = ("metrics", "monitor", "calibrate", "init_from")

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")


class EnsembleSpec(Section):
    owner = "ensemble"

    members: Annotated[
        dict[str, dict[str, Any] | None],
        Doc("Each member's changes to the config, named as for `--set`. By default the model."),
    ] = Field(
        default_factory=lambda: dict.fromkeys([LONE_MEMBER]), min_length=1, validate_default=True
    )
    folds: Annotated[
        int,
        Field(ge=1, le=100),
        Doc(
            "Each member trains a network for each fold of the training rows, on the other folds. "
            "With 1, it trains on them all, and is judged on the validation rows."
        ),
    ] = 5
    refit: Annotated[
        int,
        Field(ge=0),
        Doc(
            "About how many more networks to train at the end, on every row of `data.train`, "
            "held-out ones too. The members share them by weight."
        ),
    ] = 0

    @field_validator("members")
    @classmethod
    def _has_plain_names(cls, members: dict[str, Any]) -> dict[str, Any]:
        for name in members:
            if not _NAME.fullmatch(name):
                hint = "use up to 40 letters, digits, `_` and `-`, starting with a letter"
                raise FieldError("this cannot name a member", name, help=hint)
        return {name: changes or {} for name, changes in members.items()}

    @model_validator(mode="after")
    def _is_within_limit(self) -> Self:
        if (count := len(self.members) * self.folds + self.refit) > MAX_NETWORKS:
            raise ValueError(f"has {count:,} networks, and may have at most {MAX_NETWORKS}")
        return self


def member_document(document: Document, name: str) -> Document:
    """Return the config of one member: `document` with its changes, and with no ensemble."""
    rest = {key: value for key, value in document.value.items() if key not in ("ensemble", "sweep")}
    own = Document(rest, dict(document.key_places), dict(document.value_places))
    for key, value in _changes(Located.of(document).get("ensemble").get("members").get(name)):
        _require_own(key, value.key_place)
        given = value.document()
        given.key_places.pop((), None)
        assign(own, key, given, value.key_place or Place("ensemble"))
    return own


def _changes(member: Located) -> Iterator[tuple[str, Located]]:
    """Yield dotted keys and their values. A `train` section adds to the config's own."""
    for key, value in member.entries.items():
        if key == "train" and isinstance(value.value, dict):
            yield from ((f"train.{inner}", each) for inner, each in value.entries.items())
        else:
            yield key, value


def _require_own(key: str, place: Place | None) -> None:
    section, inner, *_ = (*key.replace('"', "").replace("'", "").split("."), "")
    if not KEY.fullmatch(key) or section not in OWN_SECTIONS:
        hint = f"a member may change {listed([f'`{x}`' for x in OWN_SECTIONS])}"
        raise input_error(f"a member cannot set `{key}`", place, help=hint)
    if section == "train" and inner in (*SHARED_TRAIN_KEYS, ""):
        hint = "set it in the config's own `train` section"
        raise input_error(f"`{key}` is the same for all members", place, help=hint)
