import torch
from mmaction.registry import MODELS
from torch import Tensor

from mmvp.models.backbones import Frozen
from mmvp.models.backbones.video_transformers import VJEPA2_NAME, VJEPA2Network, normalize_imagenet
from mmvp.models.extractors.base import Extractor

FEATURE_NAMES = ('vjepa2_mean', 'vjepa2_foreground', 'vjepa2_trend')
# Added to the relative motion energy, so that a static clip is pooled uniformly.
ENERGY_FLOOR = 0.05


@MODELS.register_module()
class VJEPA2Extractor(Extractor):
    """Pools the tokens after block `depth` of V-JEPA 2, on the crop of `CropMotion`.

    `name` is a hub repository or a directory. `quantize` runs the linear layers as `--fast` does.
    """

    input_names = ('motion_crop', 'token_energy')

    def __init__(
        self, name: str = VJEPA2_NAME, depth: int = 20, size: int = 128, quantize: bool = True
    ) -> None:
        super().__init__()
        self.encoder = Frozen(VJEPA2Network(name, depth, size), 'V-JEPA 2')
        self.output_dims = dict.fromkeys(FEATURE_NAMES, self.encoder.network.width)
        if quantize:
            self.encoder.enable_fast_mode()

    def forward(self, crop: Tensor, energy: Tensor) -> dict[str, Tensor]:
        """`crop` is uint8 (B, T, S, S, 3), and `energy` is (B, T / 2, S / 16, S / 16)."""
        tokens = self.encoder.run(normalize_imagenet(crop.movedim(-1, 1) / 255)).float()
        axes = (2, 3, 4)
        weights = energy[:, None].sqrt()
        weights = weights / (weights.mean(axes, keepdim=True) + 1e-6) + ENERGY_FLOOR
        weights = weights / weights.mean(axes, keepdim=True)
        ramp = torch.linspace(-1, 1, tokens.shape[2], device=tokens.device)[:, None, None]
        poolings = (tokens, tokens * weights, tokens * ramp)
        return {name: x.mean(axes) for name, x in zip(self.output_dims, poolings, strict=True)}
