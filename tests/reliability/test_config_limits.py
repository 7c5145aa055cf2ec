"""A config past a limit is refused by name, in little memory and time. One at the limit works."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from netcli.model import size_limits
from tests.model.support import checked, refusal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")

# Every thread reserves address space, which counts towards the cap.
ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "MALLOC_ARENA_MAX"], "1")
DATA = "data: {train: {random: {rows: 12, shape: [4]}}}\n"
LONG = "a" * 100_000


@pytest.fixture(scope="module")
def runner():
    command = [sys.executable, Path(__file__).with_name("capped.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | ONE_THREAD, text=True, **pipes) as process:
        yield process


@pytest.fixture
def check(runner, tmp_path):
    def check(text, *options):
        (tmp_path / "config.yaml").write_text(text if text.startswith("data") else DATA + text)
        request = [str(tmp_path), ["check", "config.yaml", "--json", *options]]
        print(json.dumps(request), file=runner.stdin, flush=True)
        return int(runner.stdout.readline()), (tmp_path / "output.txt").read_text()

    return check


def yaml_list(word, count):
    return f"[{', '.join(word.format(number) for number in range(count))}]"


def keys(count):
    return "{" + ", ".join(f"k{number}: 1" for number in range(count)) + "}"


def anchors(first, then, count):
    """Return a chain of YAML anchors. Each is `then`, with `@` as an alias of the previous one."""
    later = (f"a{n + 1}: &a{n + 1} {then.replace('@', f'*a{n}')}\n" for n in range(count))
    return f"a0: &a0 {first}\n" + "".join(later)


def chain(section, first, then, count, use="@"):
    """Return a chain of definitions that the model uses. In `then`, `@` names the previous one."""
    later = (f"  b{n}: {then.replace('@', f'b{n - 1}')}\n" for n in range(1, count))
    last = use.replace("@", f"b{count - 1}")
    return f"model: [{last}, head]\n{section}:\n  b0: {first}\n" + "".join(later)


def forwarding_blocks(argument, count=29):
    """Return blocks that each pass `argument`, built from their own argument, to the next."""
    block = "{args: [v], layers: [%s]}"
    return chain("blocks", block % "add: $v", block % f"@: {argument}", count, use="@: 1")


def unused_default(value):
    """Return a config with `value` as the default argument of an unused block."""
    return f"blocks: {{unused: {{args: {{v: {value}}}, layers: [relu]}}}}"


def model(items):
    return f"model: [{items}, head]"


def formula(text):
    return model(f'{{dense: 4, as: h}}, expr: "{text}", expr: h')


def nested(template, innermost, depth):
    return nested(template, template.format(innermost), depth - 1) if depth else innermost


def phases(count, repeat=1):
    phase = f"{{{{updates: head_1, loss: mse, repeat: {repeat}}}}}"
    return f"train: {{optimizer: sgd, phases: {yaml_list(phase, count)}}}"


EXPANDED = "at most 2,000,000 characters"
REFUSED = {
    "bytes": ("#" * (1_000_001 - len(DATA)), "at most 1,000,000 bytes"),
    "nesting": ("a: " + "[" * 51 + "]" * 51, "more than 50 deep"),
    "endless nesting": ("a:\n" + "- " * 400_000, "more than 50 deep"),
    "values": ("a: [" + "1," * 490_000 + "]", "at most 100,000 values"),
    "aliases": (anchors("[1]", yaml_list("@", 10), 9), "at most 100,000 values"),
    "aliases of long text": (anchors(LONG, yaml_list("@", 10), 4), EXPANDED),
    "aliases of long keys": (anchors(f"{{? {LONG}: 1}}", yaml_list("@", 10), 4), EXPANDED),
    "merges of merges": (anchors(keys(1), f"{{<<: {yaml_list('@', 10)}}}", 9), "merges too much"),
    "wide merges": (anchors(keys(3000), f"{{<<: {yaml_list('@', 3000)}}}", 1), EXPANDED),
    "a long number": ("seed: " + "1" * 200_000 + "x", "a smaller whole number"),
    "unknown keys": (f"train: {keys(5000)}", "first 100 errors"),
    "unknown layers": (f"model: {yaml_list('dense{}', 5000)}", "first 100 errors"),
    "unknown names": (model("{expr: dense_0, repeat: 9999}"), "first 100 errors"),
    "cut formulas": (
        f"loss: {{a: f({yaml_list('b', 5000)[1:-1]})}}",
        "splits this formula at its comma",
    ),
    "repeat": (model("{relu: {}, repeat: 10001}"), "at most 10,000 layers"),
    "repeat of a long formula": (model(f"{{expr: _ + 0.{'1' * 9000}, repeat: 9000}}"), EXPANDED),
    "a block in itself": ("blocks: {a: [a]}\n" + model("a"), "`a` contains itself"),
    "blocks in each other": ("blocks: {a: [b], b: [a]}\n" + model("a"), "a > b > a"),
    "networks in each other": ("networks: {a: [b], b: [expr: a(x)]}", "contains itself"),
    "nesting of blocks": (chain("blocks", "[relu]", "[@]", 31), "at most 30 deep"),
    "doubling blocks": (chain("blocks", "[flatten]", "[@, @]", 29), "at most 10,000 layers"),
    "doubling networks": (chain("networks", "[flatten]", "[expr: @(@(x))]", 29), "10,000 layers"),
    "doubling arguments": (forwarding_blocks("[$v, $v]"), EXPANDED),
    "doubling text": (forwarding_blocks("$v * $v * x"), "at most 10,000 characters"),
    "deepening arguments": (forwarding_blocks(nested("[{}]", "$v", 40)), "at most 100 deep"),
    "doubling inputs": (model("{expr: _, from: [_, _], repeat: 99}"), "at most 10,000 arrays"),
    "formula length": (formula("h + 0." + "1" * 9995), "at most 10,000 characters"),
    "formula depth": (formula("-" * 100 + "h"), "at most 100 deep"),
    "endless formula depth": (formula("-" * 9999 + "h"), "at most 100 deep"),
    "depth through networks": (
        chain("networks", "[relu]", f"[expr: {'+' * 90}@(x)]", 20),
        "nest too deep",
    ),
    "powers": (formula("h * 9**9**9"), "at most about 1e308"),
    "orders of grad": (
        formula(nested("grad(sum(tanh({})), h)", "h", 30)),
        "at most 10,000 operations",
    ),
    "elements": (formula("zeros([10**9, 10**9, 2])"), "at most 10**18 numbers"),
    "elements of arange": (formula("arange(2**62)"), "at most 10**18 numbers"),
    "elements of eye": (formula("eye(2 * 10**9)"), "at most 10**18 numbers"),
    "elements of layers": (
        model("reshape: [4, 1], {upsample: 1000000, repeat: 99}"),
        "at most 10**18 numbers",
    ),
    "axes": (model("{expand_dims: 0, repeat: 31}"), "at most 32 axes"),
    "unstack": (formula("unstack(zeros(10**12))"), "at most 10,000 results"),
    "split": (formula("split(h, 10**12)"), "at most 10,000 results"),
    "concat of one array": (formula("concat(eye(10**6))"), "at most 10,000 results"),
    "tensordot": (formula("tensordot(h, h, 10**9)"), "cannot pair 1000000000 axes"),
    "pad": (formula("pad(h, 10**9, 'reflect')"), "at most 10,000,000 elements"),
    "delete": (formula("delete(zeros(10**9), 0)"), "at most 10,000,000 elements"),
    "resize": (formula("resize(ones([1, 2, 2, 1]), 10**9)"), "at most 10,000,000 pixels"),
    "units": (model(f"dense: {10**12}"), "at most 10,000,000"),
    "kernel": (model(f"conv1d: {{filters: 1, kernel: {10**12}}}"), "at most 10,000,000"),
    "stacked cells": (model("lstm: {units: 1, layers: 101}"), "at most 100,"),
    "random rows": (DATA.replace("12", str(10**12)), "do not fit in memory"),
    "phases": (phases(21), "at most 20,"),
    "repeats of a phase": (phases(1, repeat=1001), "at most 1,000,"),
}
ACCEPTED = {
    "bytes": ("#" * 99 + "\n") * 9999 + "#" * (100 - len(DATA)),
    "expanded characters": unused_default(f"[&a {LONG}{', *a' * 18}]"),
    "nesting of blocks": chain("blocks", "[relu]", "[@]", 30),
    "layers": "blocks: {unused: [{flatten: {}, repeat: 9999}]}",
    "formula length": formula("h + 0." + "1" * 9994),
    "formula depth": formula("-" * 99 + "h"),
    "orders of grad": formula(nested("grad(sum(tanh({})), h)", "h", 4)),
    "elements": formula("zeros([10**9, 10**9])"),
    "elements of arange": formula("arange(10**18)"),
    "elements of eye": formula("eye(10**9)"),
    "axes": model("{expand_dims: 0, repeat: 30}, relu, flatten"),
    "units": model("dense: 10000000"),
    "kernel": model(
        "reshape: [4, 1], conv1d: {filters: 1, kernel: 10000000, padding: same}, flatten"
    ),
    "window": model(
        "reshape: [2, 2, 1], dense: 4, max_pool2d: {size: 10000000, stride: 1, padding: same}, "
        "flatten"
    ),
    "phases": phases(20),
    "repeats of a phase": phases(1, repeat=1000),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_config_past_a_limit_is_refused(case, check):
    text, words = REFUSED[case]
    status, output = check(text)
    assert status == 2, output[-2000:]
    assert words in output
    assert len(output) < 300_000


@pytest.mark.parametrize("case", ACCEPTED)
def test_a_config_within_a_limit_is_accepted(case, check):
    status, output = check(ACCEPTED[case])
    assert status == 0, output[-2000:]


def test_an_override_nests_no_deeper_than_a_file(check):
    status, output = check("", "--set", "a." * 5000 + "a=1")
    assert status == 2
    assert "more than 50 deep" in output


def test_the_number_of_operations_is_limited(monkeypatch, tmp_path):
    """Uses a lower limit, since the real one takes seconds to reach."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(size_limits, "MAX_NODES", 1000)
    assert checked(DATA + model("{dense: 4, repeat: 50}"))["layers"]
    assert "at most 1,000 operations" in refusal(DATA + model("{dense: 4, repeat: 500}"))
    assert "at most 1,000 operations" in refusal(DATA + formula("unstack(arange(2000))"))
