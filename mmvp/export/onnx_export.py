"""Writes a model as one ONNX file, which is verified against torch before it is kept."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from mmvp import __version__
from mmvp.errors import InputError
from mmvp.export.graph import trace_graphs
from mmvp.extras import require
from mmvp.file_utils import atomic_path
from mmvp.inference.onnx_backend import ExportedClassifier
from mmvp.inference.onnx_metadata import ExportMetadata
from mmvp.inference.predictor import Predictor, build_source_info
from mmvp.models import CLIPRecognizer
from mmvp.models.backbones import Frozen
from mmvp.pipeline.portable import build_steps, prepare_inputs

# In fast mode, a last-bit difference can change an int8 value or which tokens merge.
TOLERANCE, FAST_TOLERANCE = 1e-3, 0.25
MAX_PROTOBUF_BYTES = 2**31
UNKNOWN_LICENCE = 'not known to mmvp; ask the publisher'
LICENCES = {
    'swin_tiny_patch4_window7_224.ms_in1k': 'MIT (Microsoft); trained on ImageNet-1k',
    'VJEPA2Encoder': 'MIT (Meta)',
    'VJEPA2Extractor': 'MIT (Meta)',
    'XCLIPExtractor': 'MIT (Microsoft); trained on Kinetics-400',
}


class ExportResult(NamedTuple):
    """`difference` is the largest error against torch, in a score or a feature (relative)."""

    difference: float
    licences: dict[str, str]


def export_model(
    model: Predictor, recognizer: CLIPRecognizer, model_config: Mapping[str, Any], path: Path
) -> ExportResult:
    onnx, *_ = (require(name, 'onnx') for name in ('onnx', 'onnxscript', 'onnxruntime'))
    if recognizer.device.type != 'cpu':
        raise InputError("export runs on the CPU: load the model with device='cpu'")
    clip, pipeline = _generate_clip(), model.pipeline.spec.configs
    inputs = prepare_inputs(build_steps(pipeline), build_source_info(clip))
    # The batch size is two, because the exporter treats a size of one as a constant.
    example = {name: torch.from_numpy(views[[0, 0]]) for name, views in inputs.items()}
    graph, head = trace_graphs(recognizer, example)
    metadata = ExportMetadata(
        classes=list(model.classes),
        pipeline=pipeline,
        framewise=model.pipeline.backend.is_framewise,
        fast=recognizer.backbone.fast,
        licences=list_licences(model_config),
        detector=model.detector,
        head=head.SerializeToString(),
        open_set=model.open_set_gate,
    )
    graph.producer_name, graph.producer_version = 'mmvp', __version__
    onnx.helper.set_model_props(graph, metadata.encode())
    if sum(len(weight.raw_data) for weight in graph.graph.initializer) >= MAX_PROTOBUF_BYTES:
        raise InputError('the model exceeds the 2 GB limit of an ONNX file; try --fast')
    with atomic_path(path) as partial_path:
        partial_path.write_bytes(graph.SerializeToString())
        del graph
        difference = _measure_difference(model, ExportedClassifier(partial_path, 'cpu'), clip)
        is_quantized = any(m.fast for m in recognizer.modules() if isinstance(m, Frozen))
        if not difference <= (FAST_TOLERANCE if is_quantized else TOLERANCE):
            raise InputError(f'{path} was not written: it differs from PyTorch by {difference:.2g}')
    return ExportResult(difference, metadata.licences)


def list_licences(model_config: Mapping[str, Any]) -> dict[str, str]:
    """Return the licence of each set of weights in a recognizer's config."""
    clip_name = model_config['backbone']['name']
    is_openai = clip_name.partition(':')[2] in ('', 'openai')
    licences = {f'CLIP {clip_name}': 'MIT (OpenAI)' if is_openai else UNKNOWN_LICENCE}
    encoder = (model_config.get('data_preprocessor') or {}).get('encoder')
    for config in filter(None, [encoder, *model_config.get('extractors', ())]):
        backbone = config.get('backbone', config)
        name = backbone.get('model_name') or backbone.get('name') or backbone['type']
        if name == 'OmnivoreEncoder':
            licences['Omnivore'] = 'CC BY-NC 4.0 (Meta): not for commercial use'
        else:
            licences[name] = LICENCES.get(name, UNKNOWN_LICENCE)
    return licences | {'prompter, head and detector': 'yours, subject to the terms of your clips'}


def _measure_difference(model: Predictor, exported_model: Predictor, clip: np.ndarray) -> float:
    """Return the maximum error in the scores and, because scores can saturate, the features."""
    (expected,), (actual,) = (
        predictor.extract_features([clip]) for predictor in (model, exported_model)
    )
    errors = [
        np.linalg.norm(actual[k] - v) / (np.linalg.norm(v) + 1e-12) for k, v in expected.items()
    ]
    score_errors = abs(model.compute_scores(expected) - exported_model.compute_scores(actual))
    return float(np.max([*errors, *score_errors]))


def _generate_clip() -> np.ndarray:
    """Return a synthetic clip that pans across a smooth colour gradient."""
    colours = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
    scene = cv2.resize(colours, (400, 240), interpolation=cv2.INTER_CUBIC)
    return np.stack([scene[:, left : left + 320] for left in range(0, 64, 4)])
