"""EV-CLIP's four measures of the domain shift between a dataset and CLIP's pretraining."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmaction.registry import DATASETS
from mmengine.config import Config
from torch import Tensor

from mmvp.datasets.transforms import build_spec
from mmvp.models.backend import build_feature_pipeline, build_recognizer
from mmvp.progress import ProgressCallback


class DomainShift(NamedTuple):
    """Four mean cosine distances, and the zero-shot top-1 accuracy in percent."""

    visual_shift: float
    visual_bias: float
    semantic_bias: float
    motion_dynamics: float
    top1: float


class ReferenceDistances(NamedTuple):
    """Distances to compare a `DomainShift` with. NaN or None if there are too few clips."""

    nearest_wrong_label: float
    within_class: float
    between_clips: float
    closest_labels_distance: float
    closest_labels: tuple[int, int] | None
    closest_classes: tuple[int, int] | None


def analyze_shift(config: Config, progress: ProgressCallback | None = None) -> DomainShift:
    """Measure the domain shift of a config's test set, with its backbone and no prompter."""
    dataset = DATASETS.build(config.test_dataloader.dataset)
    options = {k: v for k, v in config.model.items() if k in ('backbone', 'normalization')}
    options |= dict(type='CLIPRecognizer', classes=dataset.metainfo['classes'])
    model, spec = (
        build_recognizer(options, None),
        build_spec(config.test_dataloader.dataset.pipeline),
    )
    data_infos = [dataset.get_data_info(index) for index in range(len(dataset))]
    features = build_feature_pipeline(model, spec).extract_all(data_infos, progress)
    frames = torch.cat([torch.from_numpy(views['frames']) for views in features])
    labels = torch.tensor([info['label'] for info in data_infos])
    view_labels = labels.repeat_interleave(len(frames) // len(labels))
    return measure_shift(frames, view_labels, model.get_text_embeddings().cpu())


def measure_shift(frames: Tensor, labels: Tensor, text_embeddings: Tensor) -> DomainShift:
    """Compute the shift from (N, T, D) `frames`, (N,) `labels` and (C, D) `text_embeddings`."""
    videos = F.normalize(frames.mean(dim=1), dim=-1)
    texts = F.normalize(text_embeddings, dim=-1)
    class_means = torch.stack([videos[labels == label].mean(dim=0) for label in labels.unique()])
    return DomainShift(
        visual_shift=_compute_mean_distance(videos, texts[labels]),
        visual_bias=_compute_pairwise_distance(class_means),
        semantic_bias=_compute_pairwise_distance(texts),
        motion_dynamics=_compute_mean_distance(frames[:, :-1], frames[:, 1:]),
        top1=100 * ((videos @ texts.T).argmax(dim=1) == labels).float().mean().item(),
    )


def measure_reference_distances(
    frames: Tensor, labels: Tensor, text_embeddings: Tensor
) -> ReferenceDistances:
    """Compute the distances. Shapes are as in `measure_shift`, with a row of `frames` per clip."""
    videos = F.normalize(frames.mean(dim=1), dim=-1)
    texts = F.normalize(text_embeddings, dim=-1)
    class_videos = [videos[labels == label] for label in labels.unique()]
    class_means = torch.stack([class_embeddings.mean(dim=0) for class_embeddings in class_videos])
    negative_distances = (1 - videos @ texts.T).scatter(1, labels[:, None], math.inf)
    class_distances = torch.tensor([*map(_compute_pairwise_distance, class_videos)])
    pair = _find_closest_pair(texts, torch.arange(len(texts)))
    return ReferenceDistances(
        nearest_wrong_label=negative_distances.amin(dim=1).mean().item() if pair else math.nan,
        within_class=class_distances.nanmean().item(),
        between_clips=_compute_pairwise_distance(videos),
        closest_labels_distance=_compute_mean_distance(*texts[list(pair)]) if pair else math.nan,
        closest_labels=pair,
        closest_classes=_find_closest_pair(class_means, labels.unique()),
    )


def _find_closest_pair(embeddings: Tensor, labels: Tensor) -> tuple[int, int] | None:
    if len(embeddings) < 2:
        return None
    unit_embeddings = F.normalize(embeddings, dim=-1)
    pair = divmod(
        int((unit_embeddings @ unit_embeddings.T).fill_diagonal_(-2).argmax()), len(unit_embeddings)
    )
    return int(labels[min(pair)]), int(labels[max(pair)])


def _compute_mean_distance(first: Tensor, second: Tensor) -> float:
    return (1 - F.cosine_similarity(first, second, dim=-1)).mean().item()


def _compute_pairwise_distance(embeddings: Tensor) -> float:
    # The mean pairwise cosine distance of unit vectors equals their total variance.
    unit_embeddings = F.normalize(embeddings, dim=-1)
    return unit_embeddings.var(dim=0).sum().item() if len(embeddings) > 1 else math.nan
