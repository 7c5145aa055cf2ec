"""Renders blocked attention. A chunk is one head, or for the gradients one head of keys."""

from netcli.backends.cpu.lowering.attention import Blocks
from netcli.backends.cpu.rendering.code import Code
from netcli.backends.cpu.rendering.elements import Elements
from netcli.backends.rendering.source import Value
from netcli.compiler.fusion import Stage, storage
from netcli.compiler.kernels import RenderedKernel
from netcli.compiler.strides import Axes, contiguous
from netcli.graph import Node
from netcli.graph.index import Counter, Index
from netcli.ops.attention import optional_inputs

WORK_PER_SCORE = 30  # of the softmax, in one pass


def render_attention(stage: Stage) -> RenderedKernel:
    node = stage.main
    blocks: Blocks = node.attributes["blocks"]
    strides: list[tuple[int, Axes]] = node.attributes["strides"]
    is_backward, (heads, groups) = len(strides) == 4, (x[2].extent for _, x in strides[:2])
    row, group = Counter("row", node.shape[0]), Counter("group", groups)
    member = Counter("member", heads // groups)
    parallel = [row, group] if is_backward else [row, group, member]
    code = Code(parallel)
    elements = Elements(code, stage)
    # The gradients' kernel goes through a group's members itself, from the first.
    head = Index.of(group) * member.extent + Index.of(member)

    def rows_of(x: Node, start: int, axes: Axes, head: Index) -> str:
        corner = Index.of(row) * axes[0].stride + head * axes[2].stride + start
        steps = (Index.of(Counter(f"k{at}", axes[at].extent)) * axes[at].stride for at in (1, 3))
        pointer = code.pointer(storage(x), sum(steps, corner))
        return f"Rows({pointer} + {elements.index(corner)}, {axes[1].stride}, {axes[2].stride})"

    with code.loop("task", Value("start"), Value("stop")) as task:
        elements.counters[member] = Value("0")
        for counter in reversed(parallel):
            elements.counters[counter] = code.let("modulo({}, {})", task, counter.extent)
            task = code.let("quotient({}, {})", task, counter.extent)
        owners = head, Index.of(group), Index.of(group), head
        arrays = [
            rows_of(x, *where, owner)
            for x, where, owner in zip(node.inputs, strides, owners, strict=False)
        ]
        targets = [head, Index.of(group) + heads, Index.of(group) + heads + groups]
        arrays += [
            rows_of(node, 0, contiguous(node.shape), x) for x in targets[: 1 + 2 * is_backward]
        ]
        given_mask, seed, rows = optional_inputs(node.inputs[len(strides) :])
        mask = "None" if given_mask is None else _mask(code, elements, given_mask, row)
        noise = "None"
        if seed is not None and rows is not None:
            seeds, numbers = code.pointer(storage(seed), None), code.pointer(storage(rows), None)
            first = f"{numbers}[{elements.counters[row]}] * {heads} + {elements.index(head)}"
            noise = f"({seeds}[0], {first})"
        code.preamble.append(f"blocks = {blocks}\n")
        work = code.workspace(blocks.workspace(is_backward)[-1], node.dtype)
        arguments = f"blocks, {work}, {mask}, {noise}, {', '.join(arrays)}"
        code.line(
            f"attend_gradients({arguments}, {member.extent})"
            if is_backward
            else f"attend({arguments})"
        )
    scores = row.extent * heads * blocks.queries * blocks.keys // (1 + blocks.causal)
    products = scores * blocks.depth * (5 if is_backward else 2)
    return code.rendered((products + WORK_PER_SCORE * scores) // blocks.lanes, 2 * products)


def _mask(code: Code, elements: Elements, mask: Node, row: Counter) -> str:
    size = mask.size // mask.shape[0]
    corner = Index.of(row) * size if mask.shape[0] > 1 else Index()
    pointer = code.pointer(storage(mask), corner + Index.of(Counter("cell", size)))
    return f"{pointer} + {elements.index(corner)}"
