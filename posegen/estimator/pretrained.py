"""Finds a backbone's weights, by name on the Hugging Face hub or in a file."""

import re
from pathlib import Path

import safetensors.torch

from posegen.errors import InputError
from posegen.estimator.backbone import WIDTHS, Backbone
from posegen.estimator.winograd import Tensor
from posegen.runtime.store import refuse_url

NO_BACKBONE = "none"
_FILE = "model.safetensors"
_ADVICE = "Give a ResNet-18 or ResNet-34 by its name on the hub or as a safetensors file, or --backbone none."


def backbone_weights(name: str) -> tuple[list[int], dict[str, Tensor] | None]:
    """The number of blocks in each stage, and their weights."""
    if name == NO_BACKBONE:
        return [2] * len(WIDTHS), None
    refuse_url(name)
    path = Path(name) if Path(name).is_file() else _download(name)
    try:
        weights = safetensors.torch.load_file(path)
        blocks = _count_blocks(weights)
        backbone = Backbone(blocks)
        backbone.load_state_dict({key: weights[key] for key in backbone.state_dict() if key in weights})
    except (safetensors.SafetensorError, RuntimeError):
        raise InputError(f"{name} is not a backbone that fits. {_ADVICE}") from None
    return blocks, backbone.state_dict()


def _count_blocks(weights: dict[str, Tensor]) -> list[int]:
    """The number of blocks in each stage. A missing stage counts one, so that loading it fails."""
    blocks = []
    for stage in range(1, len(WIDTHS) + 1):
        first_convolutions = [key for key in weights if re.fullmatch(rf"layer{stage}\.\d+\.conv1\.weight", key)]
        blocks.append(max(len(first_convolutions), 1))
    return blocks


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, _FILE)  # Downloading would ask the hub again.
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, _FILE))
    except Exception as error:  # The client raises its own, its HTTP library's and the system's.
        raise InputError(f"cannot fetch the backbone {name} ({type(error).__name__}). {_ADVICE}") from None
