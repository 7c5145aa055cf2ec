"""`train.sparse_embeddings`: the optimizer updates only the rows that a batch looked up."""

from dataclasses import dataclass

import numpy as np

from netcli import ops
from netcli.graph import Node, made_by, substitute, uniform, variable
from netcli.model.sequencing import Changes
from netcli.nn import Scope
from netcli.nn.transforms import Updates, name_of
from netcli.ops.gather_scatter import gather, positions, put_rows, scatter_op, scatter_sum


@dataclass(frozen=True, eq=False)
class TouchedRows:
    """The sparse gradient of an embedding table: the rows that a batch looked up."""

    table: Node
    indices: Node  # the table row of each lookup, with duplicates
    counts: Node  # whether each lookup is the last of its table row
    slope: Node  # one row per lookup; the last of any duplicates holds their sum

    @staticmethod
    def of(table: Node, slope: Node) -> "TouchedRows | None":
        """Return None unless the table is read only by lookups, which a tied table is not."""
        if table.ndim != 2 or not (lookups := _lookups(slope, table)):
            return None
        with made_by(table.origin):
            rows = ops.concat([ops.reshape(x.inputs[0], (-1, table.shape[1])) for x in lookups])
            indices = ops.concat([ops.reshape(x.inputs[1], -1) for x in lookups])
            numbers = positions(indices.size, ndim=2, dtype=np.int32)
            latest = put_rows(uniform(0, (table.shape[0], 1), np.int32), indices, numbers)
            places = gather("sparse_embeddings", latest[:, 0], indices)
            summed = scatter_sum("sparse_embeddings", rows, places, indices.size)
            return TouchedRows(table, indices, places[:, None] == numbers, summed)

    @property
    def stand_in(self) -> Node:
        """The variable that the optimizer updates in place of the table.

        It has the table's name, which selects its settings and its state. The `rows` attribute
        distinguishes it from the table if the two have the same shape.
        """
        name, shape = self.table.attributes["name"], self.slope.shape
        with made_by(self.table.origin):
            return Node.of(variable, [], shape, self.table.dtype, name=name, rows=True)

    def without_repeats(self, scope: Scope, updates: Updates) -> Updates:
        """Zero the updates of duplicate lookups, after a transform that added to every row."""
        with made_by(self.table.origin):
            return updates | {self.stand_in: ops.where(self.counts, updates[self.stand_in], 0)}

    def write_back(self, changes: Changes, scope: Scope) -> Changes:
        """Rewrite `changes` to read the rows and their state from full tables, and write back.

        The optimizer created state only for the looked-up rows, so full-size state replaces it.
        """
        ledger, wholes = scope.ledger, {self.stand_in: self.table}
        states = ledger.by_scope[scope.within(name_of(self.table)).path]
        with made_by(self.table.origin):
            for name, state in states.items():
                whole = variable(state.attributes["name"], self.table.shape, state.dtype)
                ledger.initialisers[whole] = ledger.initialisers.pop(state)
                states[name] = wholes[state] = whole
            rows = {
                x: gather("sparse_embeddings", whole, self.indices) for x, whole in wholes.items()
            }
            values = substitute(list(changes.values()), rows)
            return {
                wholes.get(x, x): put_rows(wholes[x], self.indices, new) if x in wholes else new
                for x, new in zip(changes, values, strict=True)
            }


def _lookups(slope: Node, table: Node) -> list[Node]:
    """Return the scatters whose sum is `gradient`, or nothing if it has any other term."""
    if slope.op in (ops.add, ops.reshape):
        terms = [_lookups(x, table) for x in slope.inputs]
        return [x for term in terms for x in term] if all(terms) else []
    return [slope] if slope.op is scatter_op and slope.shape == (1, *table.shape) else []
