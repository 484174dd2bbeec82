"""An extractor, a transform and a closed-form head, defined outside the package."""

import numpy as np
import torch
from mmaction.registry import MODELS, TRANSFORMS

from mmvp.plugin import Extractor, FixedTransform, Head


@TRANSFORMS.register_module()
class MeasureBrightness(FixedTransform):
    def transform(self, results):
        return results | {'brightness': np.array([np.mean(results['imgs']) / 255], np.float32)}


@MODELS.register_module()
class CentroidExtractor(Extractor):
    """The displacement of the pixels brighter than `level`, from the first frame to the last."""

    def __init__(self, level=235):
        super().__init__()
        self.level = level
        self.register_buffer('scale', torch.tensor(1 / 224))

    def forward(self, frames):
        mask = (frames.amin(dim=1) > self.level).float() + 1e-9
        positions = torch.arange(mask.shape[-1]) * self.scale
        sums = torch.stack([mask.sum(2) @ positions, mask.sum(3) @ positions], dim=-1)
        centroids = sums / mask.sum(dim=(2, 3))[..., None]
        return {'displacement': centroids[:, -1] - centroids[:, 0]}


@MODELS.register_module()
class NearestMeanHead(Head):
    required_features = ('displacement',)

    def __init__(self):
        super().__init__()
        self.register_buffer('means', torch.zeros(0, 2))

    def set_num_classes(self, class_count):
        self.means = self.means.new_zeros(class_count, 2)

    def fit(self, features, labels, text_embeddings):
        for label in range(len(self.means)):
            self.means[label] = features['displacement'][labels == label].mean(dim=0)

    def forward(self, features, text_embeddings):
        return -100 * (features['displacement'][:, None] - self.means).square().sum(dim=2)
