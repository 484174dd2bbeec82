from collections.abc import Mapping

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor

from mmvp.errors import InputError
from mmvp.fusion.report import FitReport
from mmvp.fusion.ridge import fit_ridge_fusion
from mmvp.fusion.scenes import Origins
from mmvp.models.features import Features
from mmvp.models.heads.fusion import FusionHead, to_float64_array
from mmvp.motion import MOTION_DIM


@MODELS.register_module()
class RidgeFusionHead(FusionHead):
    """Kernel ridge regression on named features, plus zero-shot logits. Zero-shot before `fit`.

    `kernel_weights` selects the features: `frames`, `motion` and the extractors' outputs.
    """

    mean: Tensor
    scale: Tensor
    weight: Tensor
    text_weight: Tensor
    text_bias: Tensor

    def __init__(
        self, kernel_weights: Mapping[str, float], dim: int, extractor_dims: Mapping[str, int]
    ) -> None:
        super().__init__()
        dims = {'frames': dim, 'motion': MOTION_DIM, **extractor_dims}
        if not kernel_weights or any(k not in dims or not v > 0 for k, v in kernel_weights.items()):
            raise InputError(
                f'kernel_weights must map some of {", ".join(dims)} to positive numbers, '
                f'not {kernel_weights}'
            )
        # Sorted, so that the buffers' layout does not depend on the config's key order.
        self.kernel_weights = dict(sorted(kernel_weights.items()))
        self.required_features = tuple(self.kernel_weights)
        self.block_sizes = [dims[name] for name in self.required_features]
        self.register_buffer('mean', torch.zeros(sum(self.block_sizes)))
        self.register_buffer('scale', torch.ones(sum(self.block_sizes)))
        self.register_buffer('weight', torch.zeros(0, sum(self.block_sizes)))
        self.register_buffer('text_weight', torch.tensor(1.0))
        self.register_buffer('text_bias', torch.zeros(0))

    def set_num_classes(self, count: int) -> None:
        self.text_weight.fill_(1)
        self.text_bias = self.text_bias.new_zeros(count)
        self.weight = self.weight.new_zeros(count, len(self.mean))

    def forward(self, features: Features, label_vectors: Tensor) -> Tensor:
        return torch.stack(list(self.decompose_logits(features, label_vectors).values())).sum(dim=0)

    def decompose_logits(self, features: Features, label_vectors: Tensor) -> dict[str, Tensor]:
        """Return the logits' terms (B, C): one for `text` and one for each feature."""
        inputs = torch.cat(list(self._select_blocks(features).values()), dim=1)
        blocks = ((inputs - self.mean) * self.scale).split(self.block_sizes, dim=1)
        terms = zip(
            self.kernel_weights, blocks, self.weight.split(self.block_sizes, 1), strict=True
        )
        text_logits = super().forward(features, label_vectors) + self.text_bias
        return {'text': self.text_weight * text_logits} | {
            name: F.normalize(block, dim=1) @ weight.T for name, block, weight in terms
        }

    @torch.no_grad()
    def fit(
        self,
        features: Features,
        labels: Tensor,
        label_vectors: Tensor,
        origins: Origins | None = None,
    ) -> FitReport:
        backgrounds = self._get_backgrounds(features)
        embeddings = to_float64_array(self._embed_clips(features))
        text_embeddings = to_float64_array(label_vectors)
        blocks = {k: to_float64_array(v) for k, v in self._select_blocks(features).items()}
        weights, report = fit_ridge_fusion(
            blocks,
            self.kernel_weights,
            embeddings,
            backgrounds,
            labels.cpu().numpy(),
            text_embeddings,
            origins,
        )
        for name, value in weights._asdict().items():
            self.get_buffer(name).copy_(torch.as_tensor(value))
        return report

    def _select_blocks(self, features: Features) -> dict[str, Tensor]:
        return {
            name: self._embed_clips(features) if name == 'frames' else features[name]
            for name in self.kernel_weights
        }
