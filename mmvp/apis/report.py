"""`mmvp eval --report`: the evaluation, with a zero-shot baseline, as one HTML page."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmvp.annotations.labels import split_label_words
from mmvp.annotations.types import Clip, build_data_info, find_background
from mmvp.apis.evaluation import EvaluationOutputs
from mmvp.datasets.transforms import build_transform
from mmvp.file_utils import write_text
from mmvp.models import CLIPRecognizer, Features
from mmvp.models.backend import build_feature_pipeline, build_recognizer
from mmvp.models.heads import MeanPoolingHead
from mmvp.models.text_prompts import TemplateText
from mmvp.transforms.spec import PreprocessingSpec
from mmvp.visualization.report import ReportData, ZeroShotBaseline, render_report
from mmvp.visualization.text import format_count
from mmvp.visualization.tracing import trace_pipeline


def write_report(
    model: CLIPRecognizer,
    spec: PreprocessingSpec,
    fit_report: Mapping[str, Any],
    outputs: EvaluationOutputs,
    path: Path,
) -> None:
    backbone = model.backbone.identity.partition(' (')[0].removesuffix('-quickgelu')
    description = (
        f'The clips are from {_format_common_directory(outputs.clips)}. The model has '
        f'{format_count(len(model.classes), "class")} and uses {backbone}.'
    )
    if 'recipe' in fit_report and isinstance(count := fit_report.get('clips'), int):
        description += (
            f' It was fitted on {format_count(count, "clip")}, recipe {fit_report["recipe"]}.'
        )
    baseline = compute_zero_shot_baseline(model, spec, outputs)
    data = ReportData(
        description, model.classes, outputs.clips, outputs.scores, baseline, outputs.events
    )
    transforms = list(map(build_transform, spec.configs))
    write_text(
        path, render_report(data, lambda c: trace_pipeline(transforms, build_data_info(c))[1])
    )


@torch.no_grad()
def compute_zero_shot_baseline(
    model: CLIPRecognizer, spec: PreprocessingSpec, outputs: EvaluationOutputs
) -> ZeroShotBaseline | None:
    """Score the same frames and templates with no trained weights, excluding the background."""
    background_label = find_background(model.classes)
    labels = np.array([label for label in range(len(model.classes)) if label != background_label])
    indices = np.flatnonzero(np.isin([clip.label for clip in outputs.clips], labels))
    if not len(indices):
        return None
    features = [outputs.features[index] for index in indices.tolist()]
    if model.data_preprocessor.modifies_pixels:
        config = dict(
            backbone=model.backbone.settings, normalization=model.normalization, amp=False
        )
        baseline_model = build_recognizer(
            dict(config, type='CLIPRecognizer'), model.device, model.backbone.fast
        )
        data_infos = [build_data_info(outputs.clips[index]) for index in indices.tolist()]
        features = build_feature_pipeline(baseline_model, spec).extract_all(data_infos)
    text_embeddings = model.get_text_embeddings()
    if list(model.text.parameters()):
        texts = [split_label_words(name) for name in model.classes]
        text_embeddings = TemplateText()(model.backbone, texts) * model.backbone.logit_scale
    text_embeddings = text_embeddings.cpu()[labels.tolist()]
    frames = torch.from_numpy(np.stack([views['frames'] for views in features]))
    logits = MeanPoolingHead()(Features(frames.flatten(0, 1)), text_embeddings)
    scores = logits.softmax(dim=1).unflatten(0, (len(indices), -1)).mean(dim=1)
    equals_model = type(model.cls_head) is MeanPoolingHead and not (
        model.requires_training or model.data_preprocessor.modifies_pixels
    )
    predictions = labels[scores.argmax(dim=1).numpy()]
    return ZeroShotBaseline(labels, indices, frames, text_embeddings, predictions, equals_model)


def _format_common_directory(clips: Sequence[Clip]) -> str:
    """Return only the last two components of the common path, because reports may be shared."""
    levels = zip(*(clip.path.absolute().parts[1:] for clip in clips), strict=False)
    common_parts = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    return '/'.join(common_parts[-2:]) or 'several directories'
