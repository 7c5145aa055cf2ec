"""Walking and rewriting graphs, in linear time and without recursion."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from netcli.graph.node import Node, made_by

Rule = Callable[[Node], Node | None]


def topological(
    outputs: Iterable[Node], inputs_of: Callable[[Node], Sequence[Node]] = lambda node: node.inputs
) -> list[Node]:
    """Return `outputs` and every node that they depend on, each after its inputs."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(outputs))]
    while stack:
        node, waiting = stack[-1]
        if (unseen := next((x for x in waiting if x not in seen), None)) is not None:
            seen.add(unseen)
            stack.append((unseen, iter(inputs_of(unseen))))
        else:
            stack.pop()
            if node is not None:
                order.append(node)
    return order


def rewrite(outputs: Sequence[Node], rule: Rule) -> list[Node]:
    """Apply `rule` from the leaves up, and again to whatever it returns, until it returns None."""
    finished: dict[Node, Node] = {}
    successors: dict[Node, Node] = {}
    stack = list(reversed(outputs))
    while stack:
        node = stack[-1]
        if node in finished:
            stack.pop()
        elif node in successors:
            finished[node] = finished[successors[node]]
        elif waiting := [x for x in node.inputs if x not in finished]:
            stack.extend(reversed(waiting))
        else:
            successor: Node | None = node.with_inputs([finished[x] for x in node.inputs])
            if successor is node:
                with made_by(node.origin):
                    successor = rule(node)
            if successor is None or successor is node:
                finished[node] = node
            else:
                assert (successor.shape, successor.dtype) == (node.shape, node.dtype), node
                successors[node] = successor
                stack.append(successor)
    return [finished[output] for output in outputs]


@dataclass
class Rules:
    """A set of rewrite rules, callable as one rule. Each has an example that serves as its test."""

    examples: dict[Rule, Callable[..., Any]] = field(default_factory=dict)

    def rule(self, example: Callable[..., Any]) -> Callable[[Rule], Rule]:
        """Add the decorated rule. `example` builds a node that it rewrites, from a 4 by 6 input."""

        def add(rule: Rule) -> Rule:
            self.examples[rule] = example
            return rule

        return add

    def __or__(self, other: "Rules") -> "Rules":
        return Rules(self.examples | other.examples)

    def __call__(self, node: Node) -> Node | None:
        replacements = (rule(node) for rule in self.examples)
        return next((new for new in replacements if new is not None and new is not node), None)


def substitute(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """Return `outputs` with some nodes replaced by others of the same shapes and dtypes."""
    done = dict(replacements)
    for node in topological(outputs, lambda node: () if node in replacements else node.inputs):
        if node not in done:
            done[node] = node.with_inputs([done[x] for x in node.inputs])
    return [done[output] for output in outputs]


def sources_of(node: Node) -> Sequence[Node]:
    """Return a primitive's inputs, or a composite's expansion."""
    return node.inputs if node.expansion is None else [node.expansion]


def expand_composites(outputs: Sequence[Node], rule: Rule = lambda node: None) -> list[Node]:
    """Return `outputs` with every composite replaced by its primitives, or by what `rule` gives.

    `rule` may keep a composite, by returning it. A rewrite could do all this, but would run each
    composite's definition again first.
    """
    replacements: dict[Node, Node] = {}

    def sources(node: Node) -> Sequence[Node]:
        if node.expansion is None:
            return node.inputs
        with made_by(node.origin):
            replacements[node] = node.expansion if (new := rule(node)) is None else new
        return node.inputs if new is node else [replacements[node]]

    done: dict[Node, Node] = {}
    for node in topological(outputs, sources):
        if replacements.get(node, node) is not node:
            done[node] = done[replacements[node]]
        else:
            done[node] = node.with_inputs([done[x] for x in node.inputs])
    return [done[output] for output in outputs]
