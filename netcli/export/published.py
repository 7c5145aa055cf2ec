"""A fine-tuned `pretrained` layer as a folder for `transformers`, or as a PEFT adapter."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from netcli.checkpoints.trained import TrainedModel
from netcli.encoders.chat import PLAIN_TEMPLATE
from netcli.errors import input_error, listed
from netcli.graph import Array, Node
from netcli.pretrained.family import LanguageFamily, TextFamily
from netcli.pretrained.network import PretrainedNetwork
from netcli.pretrained.published import CHAT_TEMPLATE, CONFIG, DESCRIPTIONS, TOKENIZER
from netcli.pretrained.weights import WEIGHTS, module_folders
from netcli.system.extras import from_extra

HEAD_WARNING = "this holds the pretrained layer alone; an .onnx file also has the layers after it"


@dataclass(frozen=True)
class Folder:
    files: dict[str, bytes]  # by relative path
    warnings: list[str]


def to_transformers(trained: TrainedModel, layers: Sequence[str]) -> Folder:
    """Any LoRA adapters are merged into the weights."""
    network = _chosen(trained := trained.merged(), layers)
    published, weights = network.published, network.modules.weights
    arrays = {
        weights[x].name: weights[x].to_file(y) for x, y in _arrays(trained, [*weights]).items()
    }
    described = {x: y for x, y in published.files.items() if _is_description(x)}
    config = {x: y for x, y in described[CONFIG].items() if x != "torch_dtype"}
    if not trained.model.preprocessor.text:  # the head that it was published with is gone
        config = {x: y for x, y in config.items() if x != "architectures"}
        config |= {"num_classes": 0} if "pretrained_cfg" in config else {}
    files = {x: _json(y) for x, y in (described | {CONFIG: config | {"dtype": "float32"}}).items()}
    for folder in module_folders(described):
        own = [name for name in arrays if name.startswith(f"{folder}.")]
        files[f"{folder}/{WEIGHTS}"] = _safetensors(
            {x[len(folder) + 1 :]: arrays.pop(x) for x in own}
        )
    files |= {WEIGHTS: _safetensors(arrays)} | _tokenizer_files(trained, network)
    return Folder(files, [HEAD_WARNING] * (not trained.model.preprocessor.text))


def to_peft(trained: TrainedModel, layers: Sequence[str]) -> Folder:
    network = _chosen(trained, layers)
    modules, family, arrays = network.modules, network.published.family, {}
    if not modules.adapters:
        hint = "train it with `lora`, or export it whole with --for transformers"
        raise input_error(f"this run has no LoRA adapters for {network.published.name}", help=hint)
    if not isinstance(family, TextFamily):
        message = "PEFT finds modules by name, and an image model's differ from release to release"
        raise input_error(message, help="merge the adapters with --for transformers")
    for name, (_, a, b, _) in modules.adapters.items():
        for part, array in zip("AB", _arrays(trained, [a, b]).values(), strict=True):
            arrays[f"base_model.model.{name}.lora_{part}.weight"] = array.T
    first = next(iter(modules.adapters.values()))
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM" if isinstance(family, LanguageFamily) else "FEATURE_EXTRACTION",
        "base_model_name_or_path": network.published.name.partition("@")[0],
        "r": modules.lora_rank,
        "lora_alpha": first.scale * first.a.shape[1],
        "target_modules": [*modules.adapters],
        "fan_in_fan_out": modules.weights[first.weight].axes == (0, 1),
        "inference_mode": True,
    }
    warnings = [HEAD_WARNING] * (not trained.model.preprocessor.text)
    if trained.checkpoint.config.spec.train.init_from:
        warnings.append("the adapter is for the weights in `init_from`, if those were fine-tuned")
    files = {
        "adapter_config.json": _json(config),
        "adapter_model.safetensors": _safetensors(arrays),
    }
    return Folder(files, warnings)


FOLDER_FORMATS: dict[str, Callable[[TrainedModel, Sequence[str]], Folder]] = {
    "transformers": to_transformers,
    "peft": to_peft,
}


def _is_description(name: str) -> bool:
    """A checkpoint is untrusted, so only these names of its files are ever written."""
    return bool(re.fullmatch(r"(?:\w+/)?[\w.]+", name)) and any(
        fnmatchcase(name, x) for x in DESCRIPTIONS
    )


def _chosen(trained: TrainedModel, layers: Sequence[str]) -> PretrainedNetwork:
    """Return the only `pretrained` layer, or the one that is named."""
    found = [(x.modules.scope.path.split("/")[-2], x) for x in trained.model.pretrained_networks()]
    if not (names := [*dict(found)]):
        raise input_error("this model has no `pretrained` layer", help="leave out --for")
    wanted = layers or names
    if len(wanted) > 1 or wanted[0] not in names:
        hint = f"choose it with --output {listed(names, 'or')}"
        raise input_error("a folder holds one `pretrained` layer", help=hint)
    first, *others = (network for name, network in found if name == wanted[0])
    if others:
        message = f"each network of this ensemble has trained its own {wanted[0]}"
        raise input_error(message, help="export to .onnx, or train without `ensemble`")
    return first


def _arrays(trained: TrainedModel, states: Sequence[Node]) -> dict[Node, Array]:
    return dict(zip(states, trained.checkpoint.arrays_of(states).values(), strict=True))


def _tokenizer_files(trained: TrainedModel, network: PretrainedNetwork) -> dict[str, bytes]:
    """A model that learned conversations with no chat template of its own gets netcli's."""
    preprocessor = trained.model.preprocessor
    found = [x for each in preprocessor.inputs.values() if (x := each.published_tokenizer)]
    if not found or not isinstance(network.published.family, TextFamily):
        return {}
    subwords = next((x for x in found if x.name == network.published.name), found[0])
    is_chat = preprocessor.text and preprocessor.text.is_chat
    template = subwords.chat_template or (PLAIN_TEMPLATE if is_chat else "")
    return {TOKENIZER: subwords.definition.encode()} | (
        {CHAT_TEMPLATE: template.encode()} if template else {}
    )


def _json(value: Any) -> bytes:
    return (json.dumps(value, ensure_ascii=False, indent=2) + "\n").encode()


def _safetensors(arrays: Mapping[str, Array]) -> bytes:
    with from_extra("safetensors", "exporting to safetensors"):
        from safetensors.numpy import save
    return save(
        {x: np.ascontiguousarray(y, np.float32) for x, y in arrays.items()}, {"format": "pt"}
    )
