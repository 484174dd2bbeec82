"""Video encoders from transformers, with weights from a hub repository or a local directory."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from mmvp.errors import InputError
from mmvp.models.backbones.weights import fetch_hub_file, wrap_loading_errors

VJEPA2_NAME, XCLIP_NAME = 'facebook/vjepa2-vitl-fpc64-256', 'microsoft/xclip-base-patch32'
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalize_imagenet(video: Tensor) -> Tensor:
    """Normalize (B, 3, T, H, W) `video` in [0, 1]."""
    mean, std = video.new_tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None, None]
    return (video - mean) / std


class VJEPA2Network(nn.Module):
    """The first `depth` blocks of V-JEPA 2, followed by a LayerNorm without weights.

    Maps normalized (B, 3, T, size, size) video to (B, C, T / 2, size / 16, size / 16) tokens.
    """

    def __init__(self, name: str, depth: int, size: int) -> None:
        from transformers.models.vjepa2.modeling_vjepa2 import VJEPA2Config, VJEPA2Encoder

        def build_encoder(values: dict[str, Any]) -> nn.Module:
            if not 0 < depth <= values['num_hidden_layers']:
                raise ValueError(f'depth must be 1 to {values["num_hidden_layers"]}, not {depth}')
            # The rotary positions are derived from `crop_size`, not from the input.
            values |= dict(num_hidden_layers=depth, crop_size=size, attn_implementation='sdpa')
            encoder = VJEPA2Encoder(config := VJEPA2Config(**values))
            encoder.layernorm = nn.LayerNorm(config.hidden_size, elementwise_affine=False)
            return encoder

        super().__init__()
        self.encoder = _load_network(name, build_encoder, prefix='encoder.')
        self.size, self.width = size, self.encoder.config.hidden_size

    def forward(self, video: Tensor) -> Tensor:
        if video.shape[-2:] != (self.size, self.size):
            raise InputError(
                f'V-JEPA 2 has size={self.size}, but the input is {list(video.shape[-2:])}'
            )
        if video.shape[2] % 2:  # A token spans two frames.
            video = torch.cat([video, video[:, :, -1:]], dim=2)
        tokens = self.encoder(video.transpose(1, 2)).last_hidden_state
        side = self.size // self.encoder.config.patch_size
        return tokens.mT.unflatten(2, (-1, side, side))


class XCLIPNetwork(nn.Module):
    """X-CLIP's cross-frame ViT. Maps normalized (B, 3, T, H, W) video to (B, 8, C) class tokens."""

    def __init__(self, name: str) -> None:
        from transformers import XCLIPVisionConfig, XCLIPVisionModel

        def build_encoder(values: dict[str, Any]) -> nn.Module:
            encoder = XCLIPVisionModel(XCLIPVisionConfig(**values['vision_config']))
            positions = torch.arange(encoder.embeddings.num_positions, device='cpu')
            # This buffer is not in the checkpoint.
            encoder.embeddings.register_buffer('position_ids', positions[None], persistent=False)
            return encoder

        super().__init__()
        self.encoder = _load_network(name, build_encoder, prefix='vision_model.')
        self.width = self.encoder.config.hidden_size

    def forward(self, video: Tensor) -> Tensor:
        count, size = self.encoder.config.num_frames, self.encoder.config.image_size
        indices = [int((index + 0.5) * video.shape[2] / count) for index in range(count)]
        images = video[:, :, indices].transpose(1, 2).flatten(0, 1)
        if images.shape[-2:] != (size, size):
            images = F.interpolate(images, (size, size), mode='bicubic')
        return self.encoder(images).pooler_output.unflatten(0, (-1, count))


def _load_network(name: str, build: Callable[[dict[str, Any]], nn.Module], prefix: str) -> Any:
    """Build on the meta device and adopt the memory-mapped tensors, so unused ones are not read."""
    directory = Path(name).expanduser()
    advice = 'The name must be a hub repository, or a directory written by `save_pretrained`'
    with wrap_loading_errors(name, advice):
        config_path, weights_path = (
            directory / filename if directory.is_dir() else fetch_hub_file(name, filename)
            for filename in ('config.json', 'model.safetensors')
        )
        with torch.device('meta'):
            network = build(json.loads(config_path.read_bytes()))
        # A checkpoint with a task head has the model's name before each key.
        state = {key.partition(prefix)[2]: value for key, value in load_file(weights_path).items()}
        network.load_state_dict({k: state[k].float() for k in network.state_dict()}, assign=True)
    return network
