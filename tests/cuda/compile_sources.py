"""Compiles each source in a JSON file for a GPU, in a process that has no simulator."""

import json
import re
import sys
from pathlib import Path

from netcli.backends.cuda import toolchain
from netcli.backends.cuda.gpu import GRID

HOPPER = 9, 0

sources = json.loads(Path(sys.argv[1]).read_text())
for source in sources:
    ptx = toolchain.compile_ptx(source, GRID, HOPPER)
    pointers = source.splitlines()[0].count(",") + 1
    assert len(re.findall(r"\.param \.u64 ", ptx.split(".entry")[1].split(")")[0])) == pointers
    # Doubles are slow on most GPUs. Only the library's trigonometry and a running sum may widen.
    may_widen = re.search(r"float64|\b(sin|cos|tan|rint)\(|total", source)
    assert may_widen or not re.search(r"\b(add|sub|mul|div|fma)\S*\.f64", ptx), source
name, code = toolchain.compile_cubin(sources[-1], GRID, HOPPER)
assert code.startswith(b"\x7fELF") and name.encode() in code
print(len(sources))
