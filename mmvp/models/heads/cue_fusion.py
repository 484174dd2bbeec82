from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor

from mmvp.errors import InputError
from mmvp.fusion.late_fusion import MODALITY_NAMES, fit_late_fusion
from mmvp.fusion.report import FitReport
from mmvp.fusion.scenes import Origins
from mmvp.models.features import Features
from mmvp.models.heads.fusion import FusionHead, to_float64_array
from mmvp.motion import MOTION_DIM

SMOOTHING_TEMPERATURE = 20


@MODELS.register_module()
class CueFusionHead(FusionHead):
    """Late fusion of zero-shot logits with LDA on CLIP embeddings and optical flow features.

    `cues` selects the modalities. The output is log-probabilities, and zero-shot before `fit`.
    """

    text_weight: Tensor
    weight: Tensor  # (C, MOTION_DIM + D)
    bias: Tensor
    surprise: Tensor  # The mixture weight of the smoothed distribution.

    def __init__(self, dim: int, cues: Sequence[str] = MODALITY_NAMES) -> None:
        super().__init__()
        if not cues or not set(cues) <= set(MODALITY_NAMES):
            raise InputError(f'cues must be a subset of {", ".join(MODALITY_NAMES)}, not {cues!r}')
        self.modality_names = tuple(cues)
        self.register_buffer('text_weight', torch.tensor(1.0))
        self.register_buffer('weight', torch.zeros(0, MOTION_DIM + dim))
        self.register_buffer('bias', torch.zeros(0))
        self.register_buffer('surprise', torch.tensor(0.0))

    def set_num_classes(self, count: int) -> None:
        self.text_weight.fill_(1)
        self.surprise.zero_()
        self.weight = self.weight.new_zeros(count, self.weight.shape[1])
        self.bias = self.bias.new_zeros(count)

    def forward(self, features: Features, label_vectors: Tensor) -> Tensor:
        lda_logits = F.linear(self._concatenate_inputs(features), self.weight, self.bias)
        logits = self.text_weight * super().forward(features, label_vectors) + lda_logits
        # Mixing in a high-temperature softmax bounds the confidence and keeps the ranking.
        base_log_probs = logits.log_softmax(dim=1) + (1 - self.surprise).log()
        smoothed_log_probs = (logits / SMOOTHING_TEMPERATURE).log_softmax(
            dim=1
        ) + self.surprise.log()
        return torch.logaddexp(base_log_probs, smoothed_log_probs)

    @torch.no_grad()
    def fit(
        self,
        features: Features,
        labels: Tensor,
        label_vectors: Tensor,
        origins: Origins | None = None,
    ) -> FitReport:
        backgrounds = self._get_backgrounds(features)
        inputs = to_float64_array(self._concatenate_inputs(features))
        text_embeddings = to_float64_array(label_vectors)
        weights, report = fit_late_fusion(
            inputs, backgrounds, labels.cpu().numpy(), text_embeddings, origins, self.modality_names
        )
        self.text_weight.fill_(weights.text_weight)
        self.weight.copy_(torch.from_numpy(weights.weight))
        self.bias.copy_(torch.from_numpy(weights.bias))
        self.surprise.fill_(weights.smoothing_weight)
        return report

    def _concatenate_inputs(self, features: Features) -> Tensor:
        appearance = self._embed_clips(features)
        if features.motion is not None:
            return torch.cat([features.motion, appearance], dim=1)
        if self.weight[:, :MOTION_DIM].any():
            raise InputError('the head was fitted on motion, but the pipeline has no MeasureMotion')
        return F.pad(appearance, (MOTION_DIM, 0))
