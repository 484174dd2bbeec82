"""Frozen networks that compute a prompter's latent from a clip."""

import logging
import math
import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmengine import DefaultScope, MMLogger
from torch import Tensor, nn

from mmvp.compat import skip_broken_multimodal_models
from mmvp.errors import WeightsError
from mmvp.models.backbones.frozen import Frozen
from mmvp.models.backbones.video_transformers import VJEPA2_NAME, VJEPA2Network, normalize_imagenet
from mmvp.models.backbones.weights import (
    fetch_hub_file,
    fetch_hub_weights,
    load_all_weights,
    preserve_random_state,
    read_checkpoint,
    wrap_loading_errors,
)

OMNIVORE_URL = 'https://dl.fbaipublicfiles.com/omnivore/models/swin{}_checkpoint.torch'
OMNIVORE_WINDOWS = {'tiny': (8, 7, 7), 'small': (8, 7, 7), 'base': (16, 7, 7)}
INPUT_SIZE = 224
LATENT_STRIDE = 32


def compute_latent_length(num_frames: int) -> int:
    return math.ceil(num_frames / 2)


class FrozenEncoder(Frozen):
    """Maps (B, 3, T, H, W) video in [0, 1] to a (B, C, T / 2, H / 32, W / 32) latent."""

    def __init__(self, network: nn.Module, num_frames: int) -> None:
        super().__init__(network, type(network).__name__)
        self.num_frames = num_frames

    @cached_property
    def channels(self) -> int:
        device = next(self.network.parameters()).device
        zeros = torch.zeros(1, 3, self.num_frames, INPUT_SIZE, INPUT_SIZE, device=device)
        return self(zeros).shape[1]

    def extract_feature_maps(self, video: Tensor) -> list[Tensor]:
        """Return the network's outputs, each of shape (B, C, time, height, width)."""
        return _convert_to_feature_maps(self.run(video), axis_count=3)

    @torch.no_grad()
    def forward(self, video: Tensor) -> Tensor:
        maps = self.extract_feature_maps(normalize_imagenet(video))
        frame_count, height, width = video.shape[2:]
        size = (compute_latent_length(frame_count), height // LATENT_STRIDE, width // LATENT_STRIDE)
        # The last stage may have several maps, such as SlowFast's two pathways.
        last_stage = [x for x in maps if x.shape[-2:] == maps[-1].shape[-2:]]
        latent = torch.cat([F.adaptive_avg_pool3d(x, size) for x in last_stage], dim=1)
        return latent.to(video.dtype)


@MODELS.register_module()
class VideoEncoder(FrozenEncoder):
    """Any MMAction2 backbone that takes whole clips. `weights` is a checkpoint file or URL."""

    def __init__(
        self, backbone: Mapping[str, Any], weights: str | None = None, num_frames: int = 8
    ) -> None:
        super().__init__(_load_backbone(backbone, weights), num_frames)


@MODELS.register_module()
class ImageEncoder(VideoEncoder):
    """Any MMPreTrain backbone, or a 2D MMAction2 backbone, applied to each frame."""

    def extract_feature_maps(self, video: Tensor) -> list[Tensor]:
        outputs = self.run(video.transpose(1, 2).flatten(0, 1))
        maps = _convert_to_feature_maps(outputs, axis_count=2)
        return [x.unflatten(0, (-1, video.shape[2])).transpose(1, 2) for x in maps]


@MODELS.register_module()
class OmnivoreEncoder(FrozenEncoder):
    """Omnivore's trunk. Its weights are CC BY-NC 4.0: not for commercial use."""

    def __init__(
        self, size: str = 'small', weights: str | None = None, num_frames: int = 8
    ) -> None:
        if size not in OMNIVORE_WINDOWS:
            raise WeightsError(f'Omnivore size must be one of {list(OMNIVORE_WINDOWS)}: {size!r}')
        url = OMNIVORE_URL.format(size[0].upper())
        hint = (
            f'Fetch {url} and set `model.data_preprocessor.encoder.weights` to the file, or use '
            'the ImageNet Swin of configs/_base_/encoders/swin_tiny.py'
        )
        with wrap_loading_errors(f'Omnivore-{size} from {weights or url}', hint):
            trunk = read_checkpoint(weights or url)['trunk']
            network = _build_network(
                dict(type='SwinTransformer3D', arch=size, window_size=OMNIVORE_WINDOWS[size])
            )
            final_norm = {f'norm3.{part}': trunk[f'norm.{part}'] for part in ('weight', 'bias')}
            load_all_weights(network, trunk | final_norm)
        super().__init__(network, num_frames)
        self.channels = network.num_features[-1]


@MODELS.register_module()
class VJEPA2Encoder(FrozenEncoder):
    """The first `depth` blocks of V-JEPA 2. `name` is a hub repository or a directory."""

    def __init__(self, name: str = VJEPA2_NAME, depth: int = 20, num_frames: int = 8) -> None:
        super().__init__(VJEPA2Network(name, depth, INPUT_SIZE), num_frames)
        self.channels = self.network.width

    def extract_feature_maps(self, video: Tensor) -> list[Tensor]:
        return [self.run(video)]


def _load_backbone(config: Mapping[str, Any], weights: str | None) -> nn.Module:
    type_name = str(config['type'])
    if type_name.startswith('mmpretrain.'):
        skip_broken_multimodal_models('mmpretrain')
    # timm loads its weights while it builds the network.
    is_timm = type_name.endswith('TIMMBackbone')
    is_pretrained_timm = is_timm and config.get('pretrained')
    if weights is None and not (is_pretrained_timm or (is_timm and config.get('checkpoint_path'))):
        raise WeightsError(f'the frozen {type_name} needs `weights`: a checkpoint file or URL')
    hint = 'Set `weights` to a checkpoint file of this backbone'
    with wrap_loading_errors(f'the encoder {config.get("model_name", type_name)}', hint):
        overrides = _fetch_timm_weights(config) if is_pretrained_timm else {}
        network = _build_network({**config, **overrides})
        if weights is not None:
            state = read_checkpoint(weights)
            load_all_weights(network, {k.removeprefix('backbone.'): v for k, v in state.items()})
    return network


def _fetch_timm_weights(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that make timm load the hub's weights from their cached file."""
    from timm.models import get_pretrained_cfg, parse_model_name

    source, name = parse_model_name(config['model_name'])
    if source == 'hf-hub' and '@' not in name:
        fetch_hub_weights(name, 'pytorch_model.bin')
        return {'model_name': f'local-dir:{fetch_hub_file(name, "config.json").parent}'}
    is_overridden = source or config.keys() & {'pretrained_cfg', 'pretrained_cfg_overlay'}
    defaults = None if is_overridden else get_pretrained_cfg(name)
    if defaults is None or not defaults.hf_hub_id:
        return {}
    file = fetch_hub_weights(defaults.hf_hub_id, defaults.hf_hub_filename or 'pytorch_model.bin')
    return {'pretrained_cfg_overlay': dict(file=str(file), custom_load=file.suffix == '.npz')}


def _build_network(config: dict[str, Any]) -> Any:
    """Build an OpenMMLab backbone without logging or advancing the random state."""
    logger, thread_id = MMLogger.get_current_instance(), threading.get_ident()

    def is_from_other_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread_id

    # MMCV looks up a backbone's layer types, such as Conv2plus1d, in the default scope.
    with preserve_random_state(), DefaultScope.overwrite_default_scope('mmaction'):
        logger.addFilter(is_from_other_thread)
        try:
            return MODELS.build(config)
        finally:
            logger.removeFilter(is_from_other_thread)


def _convert_to_feature_maps(outputs: Any, axis_count: int) -> list[Tensor]:
    """Convert a backbone's `outputs` to (B, C, ...) maps with `axis_count` axes after C."""
    tensors = list(_flatten_outputs(outputs))
    max_ndim = max(tensor.ndim for tensor in tensors)  # Excludes class tokens beside a map.
    return [_reshape_output(tensor, axis_count) for tensor in tensors if tensor.ndim == max_ndim]


def _flatten_outputs(outputs: Any) -> Iterator[Tensor]:
    if isinstance(outputs, Tensor):
        yield outputs
    elif outputs is not None:
        for output in outputs:
            yield from _flatten_outputs(output)


def _reshape_output(output: Tensor, axis_count: int) -> Tensor:
    if output.ndim == 3:  # Class and register tokens precede a square grid of patch tokens.
        side = math.isqrt(output.shape[1])
        output = output[:, -side * side :].mT.unflatten(2, (side, side))
    elif output.ndim > 3 and output.shape[-3] == output.shape[-2] != output.shape[-1]:
        output = output.movedim(-1, 1)  # Channels last, as in timm's Swin.
    while output.ndim < axis_count + 2:
        output = output.unsqueeze(2)
    return output
