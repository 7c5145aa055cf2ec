"""What `data.columns` says about one column: its type, and that type's options."""

import builtins
from dataclasses import dataclass
from typing import Any

from netcli.documents.section import FieldError
from netcli.encoders import ENCODERS, ColumnOptions, Encoder
from netcli.errors import did_you_mean, listed


@dataclass(frozen=True)
class ColumnSpec:
    type: type[Encoder]
    options: ColumnOptions

    @staticmethod
    def of(encoder: builtins.type[Encoder]) -> "ColumnSpec":
        """Return a type with its default options."""
        return ColumnSpec(encoder, encoder.Options.model_construct())

    @property
    def has_options(self) -> bool:
        return any(value is not None for _, value in self.options)

    def written(self) -> dict[str, Any]:
        return {"type": self.type.kind, **self.options.model_dump(mode="json", exclude_unset=True)}


def parse_column(value: Any) -> ColumnSpec:
    """Parse a column's type, or a mapping of `type` and that type's options."""
    keys = dict(value) if isinstance(value, dict) else {"type": value}
    types = sorted(ENCODERS)
    if "type" not in keys:
        raise FieldError("this column needs a `type`", help=f"add one of {listed(types, 'or')}")
    if (name := keys.pop("type")) not in types:
        raise FieldError(
            f"a column's type must be {listed(types, 'or')}",
            help=did_you_mean(str(name), types) or "if a plugin adds it, name that with --plugin",
        )
    return ColumnSpec(ENCODERS[name], ENCODERS[name].Options.model_validate(keys))
