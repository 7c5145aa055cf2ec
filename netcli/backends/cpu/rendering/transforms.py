"""Renders a Winograd transform. A chunk is one tile."""

from netcli.backends.cpu.host import host_vectors
from netcli.backends.cpu.rendering.code import Code
from netcli.backends.cpu.rendering.elements import Elements
from netcli.backends.rendering.source import Value
from netcli.compiler.fusion import Stage, storage
from netcli.compiler.kernels import RenderedKernel
from netcli.compiler.strides import contiguous, extent_of, offset_of
from netcli.graph.index import Counter

WORK_PER_VECTOR = 8  # of the input or the result, whichever is larger


def render_transform(stage: Stage) -> RenderedKernel:
    node, lanes = stage.main, host_vectors().lanes(stage.main.dtype.itemsize)
    (*tiles, down, along), channels = node.attributes["axes"]
    rows, result_down, across, result_along, result_channels = contiguous(node.shape)
    tile, channel = Counter("tile", extent_of(tiles)), Counter("channel", extent_of(channels))
    code = Code([tile])
    elements = Elements(code, stage)

    source = offset_of(tile, tiles) + offset_of(channel, channels) + node.attributes["start"]
    target = offset_of(tile, [rows, across]) + offset_of(channel, [result_channels])
    inside = offset_of(Counter("cell", down.extent**2), [down, along])
    memory = code.pointer(storage(node.inputs[0]), source + inside)
    inside = offset_of(Counter("cell", result_down.extent**2), [result_down, result_along])
    result = code.pointer(node, target + inside)

    strides = (
        (down.stride, along.stride, channels[-1].stride),
        (result_down.stride, result_along.stride),
    )
    code.preamble.append(
        f"transform = winograd_transform({node.attributes['matrix']}, {lanes}, *{strides})\n"
    )
    with elements.loop(tile, (Value("start"), Value("stop"))), elements.loop(channel, width=lanes):
        places = f"{result}, {elements.index(target)}, {memory}, {elements.index(source)}"
        code.line(f"transform({places}, {elements.lanes.count}, {elements.lanes.tail})")
    cells = max(down.extent, result_down.extent) ** 2
    return code.rendered(work=WORK_PER_VECTOR * tile.extent * cells * channel.extent // lanes)
