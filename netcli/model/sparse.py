"""`train.sparse_embeddings`: the optimizer updates only the rows that a batch looked up."""

from dataclasses import dataclass

import numpy as np

from netcli import ops
from netcli.graph import Node, made_by, substitute, uniform, variable
from netcli.model.state_updates import StateUpdates
from netcli.nn import Scope
from netcli.nn.transforms import Updates, name_of
from netcli.ops.gather_scatter import gather, positions, put_rows, scatter_op, scatter_sum


@dataclass(frozen=True, eq=False)
class SparseGradient:
    """The sparse gradient of an embedding table: the rows that a batch looked up."""

    table: Node
    indices: Node  # the table row of each lookup, with duplicates
    is_last: Node  # whether each lookup is the last of its table row
    gradient: Node  # one row per lookup; the last of any duplicates holds their sum

    @staticmethod
    def of(table: Node, gradient: Node) -> "SparseGradient | None":
        """Return None unless the table is read only by lookups, which a tied table is not."""
        if table.ndim != 2 or not (lookups := _lookups(gradient, table)):
            return None
        with made_by(table.origin):
            rows = ops.concat([ops.reshape(x.inputs[0], (-1, table.shape[1])) for x in lookups])
            indices = ops.concat([ops.reshape(x.inputs[1], -1) for x in lookups])
            numbers = positions(indices.size, ndim=2, dtype=np.int32)
            latest = put_rows(uniform(0, (table.shape[0], 1), np.int32), indices, numbers)
            places = gather("sparse_embeddings", latest[:, 0], indices)
            summed = scatter_sum("sparse_embeddings", rows, places, indices.size)
            return SparseGradient(table, indices, places[:, None] == numbers, summed)

    @property
    def proxy(self) -> Node:
        """The variable that the optimizer updates in place of the table.

        It has the table's name, which selects its settings and its state. The `rows` attribute
        distinguishes it from the table if the two have the same shape.
        """
        name, shape = self.table.attributes["name"], self.gradient.shape
        with made_by(self.table.origin):
            return Node.of(variable, [], shape, self.table.dtype, name=name, rows=True)

    def zero_duplicates(self, scope: Scope, updates: Updates) -> Updates:
        """Zero the updates of duplicate lookups, after a transform that added to every row."""
        with made_by(self.table.origin):
            return updates | {self.proxy: ops.where(self.is_last, updates[self.proxy], 0)}

    def write_back(self, changes: StateUpdates, scope: Scope) -> StateUpdates:
        """Rewrite `changes` to read the rows and their state from full tables, and write back.

        The optimizer created state only for the looked-up rows, so full-size state replaces it.
        """
        variables, tables = scope.variables, {self.proxy: self.table}
        states = variables.by_scope[scope.within(name_of(self.table)).path]
        with made_by(self.table.origin):
            for name, state in states.items():
                full = variable(state.attributes["name"], self.table.shape, state.dtype)
                variables.initialisers[full] = variables.initialisers.pop(state)
                states[name] = tables[state] = full
            rows = {
                x: gather("sparse_embeddings", full, self.indices) for x, full in tables.items()
            }
            values = substitute(list(changes.values()), rows)
            return {
                tables.get(x, x): put_rows(tables[x], self.indices, new) if x in tables else new
                for x, new in zip(changes, values, strict=True)
            }


def _lookups(gradient: Node, table: Node) -> list[Node]:
    """Return the scatters whose sum is `gradient`, or nothing if it has any other term."""
    if gradient.op in (ops.add, ops.reshape):
        terms = [_lookups(x, table) for x in gradient.inputs]
        return [x for term in terms for x in term] if all(terms) else []
    return [gradient] if gradient.op is scatter_op and gradient.shape == (1, *table.shape) else []
