"""Helpers to write small ONNX models as text, and to run them in netcli and in onnxruntime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tests.model.support import project
from tests.support import config_file, netcli, netcli_json


def onnx_model(text, opset=17, functions="", **tensors):
    """Parse a model from text. A tuple among `tensors` is the shape of random weights."""
    opsets = f'["": {opset}, "ai.onnx.ml": 1, "own": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: {opsets}> g {text} {functions}")
    random = np.random.default_rng(0)
    for name, value in tensors.items():
        array = random.normal(0, 0.5, value) if isinstance(value, tuple) else np.array(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def saved(model, path="model.onnx", **options):
    onnx.save(model, path, **options)
    return model


def small_cnn(batch="N", flatten="Flatten(pooled)"):
    """Return a small CNN for 6 by 5 images with 3 channels."""
    return onnx_model(
        f"""(float[{batch},3,6,5] image) => (float[{batch},2] logits) {{
            centred = Sub(image, offset)
            first = Conv<pads=[1,1,1,1]>(centred, stem, shift)
            normal = BatchNormalization(first, scale, bias, mean, variance)
            active = Relu(normal)
            second = Conv(active, mixer)
            joined = Add(second, active)
            pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(joined)
            flat = {flatten}
            kept = Dropout(flat, rate)
            logits = Gemm<transB=1>(kept, classifier)
        }}""",
        offset=(3, 1, 1),
        stem=(4, 3, 3, 3),
        shift=(4,),
        scale=(4,),
        bias=(4,),
        mean=(4,),
        variance=[0.5, 1.0, 1.5, 2.0],
        mixer=(4, 4, 1, 1),
        rate=0.25,
        classifier=(2, 24),
        one_row=[1, -1],
    )


def run_onnxruntime(model, *inputs, output=None):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    if output:
        model.graph.output.insert(0, onnx.ValueInfoProto(name=output))
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))[0]


def rows(*shape, count=12):
    """Write `rows.npz`, with two classes that differ in the first channel. Return its inputs."""
    x = np.random.default_rng(1).normal(size=(count, *shape)).astype(np.float32)
    x[..., 0] += (y := np.arange(count) % 2).reshape(-1, *[1] * (len(shape) - 1))
    np.savez("rows.npz", x=x, y=y)
    return x


def config_text(layer="model.onnx", train="steps: 3", beside=""):
    return (
        "data: {train: rows.npz, scale: 1, validation: 0}\n"
        f"model: [{{onnx: {layer}, as: base{beside}}}, flatten, head]\n"
        f"train: {{batch_size: 4, {train}}}\n"
    )


def trained(*options, status=0, **parts):
    config = config_file(config_text(**parts))
    return netcli("train", config, "--out", "run", "--device", "reference", *options, status=status)


def imported_output(layer="{path: model.onnx, trainable: false}", **parts):
    """Return the frozen layer's output for `rows.npz`, after a short training run."""
    trained(layer=layer, **parts)
    return predicted("run")


def predicted(run):
    Path("out.npz").unlink(missing_ok=True)
    netcli("predict", run, "rows.npz", "--output", "base", "-o", "out.npz", "--device", "reference")
    return np.load("out.npz")["base"]


def error_output(**parts):
    return netcli("check", config_file(config_text(**parts)), status=2).stderr


def parameters(**parts):
    return netcli_json("check", config_file(config_text(**parts)))["layers"][0]["parameters"]


def training(**parts):
    return project(config_text(**parts)).training
