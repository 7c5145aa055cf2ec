"""The base of everything that a checkpoint stores about its data.

Every later release must open these models, so never change what a field means. Add a new `kind`,
or a field whose default keeps the old meaning.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    SerializationInfo,
)
from pydantic_core import core_schema

from netcli.errors import quoted

MAX_INDICES = 1_000_000  # well below 2**24, above which float32 skips whole numbers

Fraction = Annotated[float, Field(ge=0, le=1)]
Length = Annotated[int, Field(gt=0, lt=2**31)]  # in rows or tokens, whose positions are int32
Shape = tuple[Length, ...]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def replace(self, **fields: Any) -> Self:
        """Return a copy with these fields changed."""
        # `model_copy` would keep the cached properties too.
        return self.model_construct(**dict(iter(self)) | fields)


class Tagged(Stored):
    """One of several classes, which is stored with its `kind`."""

    kind: ClassVar[str]


class UnknownKindError(ValueError):
    """A stored `kind` has no class. It may be a plugin's."""

    def __init__(self, kind: str) -> None:
        super().__init__(f"there is no kind {quoted(kind)}")
        self.kind = kind


def by_kind(classes: Mapping[str, type[Tagged]]) -> GetPydanticSchema:
    """Annotate a field that holds one of `classes`, which may grow after this call."""

    def parse(value: Any) -> Tagged:
        if isinstance(value, Tagged):
            return value
        if not isinstance(value, dict) or not isinstance(kind := value.get("kind"), str):
            raise ValueError("it needs a `kind`")
        if kind not in classes:
            raise UnknownKindError(kind)
        return classes[kind].model_validate({key: x for key, x in value.items() if key != "kind"})

    def dump(value: Tagged, info: SerializationInfo) -> dict[str, Any]:
        return {"kind": value.kind, **value.model_dump(mode=info.mode)}

    serializer = core_schema.plain_serializer_function_ser_schema(dump, info_arg=True)
    schema = core_schema.no_info_plain_validator_function(parse, serialization=serializer)
    return GetPydanticSchema(lambda _type, _handler: schema)


def is_increasing(values: Sequence[float]) -> bool:
    return all(low < high for low, high in pairwise(values))


def are_distinct(values: Sequence[object]) -> bool:
    return len(set(values)) == len(values)
