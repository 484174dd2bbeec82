"""A recognizer as a `Backend`, and the closed-form fit of its head."""

import hashlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mmengine.device import get_device

from mmvp.annotations.types import find_background
from mmvp.errors import InputError
from mmvp.features.cache import FeatureCache
from mmvp.features.extraction import FeaturePipeline, concatenate_arrays
from mmvp.fusion.scenes import Origins
from mmvp.models.backbones import Frozen, enable_fast_mode
from mmvp.models.build import build_model
from mmvp.models.features import Features
from mmvp.models.recognizer import CLIPRecognizer
from mmvp.models.seeding import use_seed
from mmvp.transforms.base import Results
from mmvp.transforms.spec import NamedArrays, PreprocessingSpec

GPU_BATCH_SIZE = MAX_VIEWS_PER_PASS = 16
# The features that sliding windows can assemble from per-frame and per-pair results.
FRAMEWISE_FEATURES = {'frames', 'motion'}


class TorchBackend:
    """Runs a recognizer, in evaluation mode, on NumPy arrays."""

    def __init__(self, recognizer: CLIPRecognizer) -> None:
        self.recognizer = recognizer.eval()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.recognizer.classes

    @property
    def batch_size(self) -> int:
        return GPU_BATCH_SIZE if self.recognizer.device.type == 'cuda' else 1

    @property
    def is_framewise(self) -> bool:
        model = self.recognizer
        is_shareable = set(model.cls_head.required_features) <= FRAMEWISE_FEATURES
        return model.data_preprocessor.is_framewise and is_shareable and not model.extractors

    @torch.no_grad()
    def extract_features(self, inputs: NamedArrays) -> NamedArrays:
        if len(inputs['frames']) > MAX_VIEWS_PER_PASS:
            starts = range(0, len(inputs['frames']), MAX_VIEWS_PER_PASS)
            parts = ({k: v[n : n + MAX_VIEWS_PER_PASS] for k, v in inputs.items()} for n in starts)
            return concatenate_arrays(list(map(self.extract_features, parts)))
        tensors = self.to_tensors(inputs)
        features, _ = self.recognizer.encode(tensors.pop('frames').movedim(-1, 1), tensors)
        return {name: tensor.cpu().numpy() for name, tensor in features.items()}

    @torch.no_grad()
    def classify(self, features: NamedArrays) -> np.ndarray:
        logits = self.recognizer.classify(Features(**self.to_tensors(features)))
        return logits.softmax(dim=1).cpu().numpy()

    def to_tensors(self, arrays: NamedArrays) -> dict[str, torch.Tensor]:
        return {name: torch.tensor(a, device=self.recognizer.device) for name, a in arrays.items()}

    def compute_cache_key(self) -> str:
        """Hash the configs, weights and precision of everything before the head."""
        model = self.recognizer
        settings = {
            name: value
            for name, value in model.get_settings().items()
            if not name.startswith(('cls_head', 'text'))
        }
        fast_names = [n for n, m in model.named_modules() if isinstance(m, Frozen) and m.fast]
        precision = (model.amp_dtype, fast_names, fast_names and model.device.type)
        backbone = (model.backbone.config, model.backbone.preprocessing)
        digest = hashlib.sha256(
            repr((settings, model.extractor_configs, precision, backbone)).encode()
        )
        for module in (model.data_preprocessor, model.extractors):
            for tensor in module.state_dict().values():
                digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().tobytes())
        return digest.hexdigest()


def select_device(name: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=name or get_device()).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f'cannot use the device {name!r}: {str(error).splitlines()[0]}') from error


def build_recognizer(
    config: Mapping[str, Any], device: str | torch.device | None, fast: bool = False, seed: int = 0
) -> CLIPRecognizer:
    """Build a model without consuming the caller's random state."""
    target_device = select_device(device)
    with use_seed(seed):
        recognizer = build_model(config).to(target_device)
    if fast:
        enable_fast_mode(recognizer)
    return recognizer


def build_feature_pipeline(recognizer: CLIPRecognizer, spec: PreprocessingSpec) -> FeaturePipeline:
    """Return a cached pipeline, which is valid until the recognizer's weights or device change."""
    backend = TorchBackend(recognizer)
    return FeaturePipeline(spec, backend, FeatureCache(backend.compute_cache_key(), spec))


@torch.no_grad()
def fit_closed_form(
    recognizer: CLIPRecognizer, features: Sequence[NamedArrays], data_infos: Sequence[Results]
) -> Any:
    """Fit the head on one view of each of N clips, and return the head's report, if any.

    Each of `data_infos` has a `label`, and may have a `group`, a `filename` and a `start`.
    """
    if (view_count := len(features[0]['frames'])) != 1:
        raise InputError(f'a closed-form fit requires 1 view of each clip, not {view_count}')
    batch = Features(**TorchBackend(recognizer).to_tensors(concatenate_arrays(features)))
    labels = torch.tensor([info['label'] for info in data_infos], device=recognizer.device)
    fit, options = recognizer.cls_head.fit, {}
    if 'origins' in inspect.signature(fit).parameters:  # A head opts in by declaring `origins`.
        starts = [i.get('start') is not None and (i['filename'], i['start']) for i in data_infos]
        group_ids = _rank_values([info.get('group') for info in data_infos])
        background_label = find_background(recognizer.classes)
        options['origins'] = Origins(group_ids, _rank_values(starts), background_label)
    return fit(
        recognizer.prepare_head_input(batch), labels, recognizer.get_text_embeddings(), **options
    )


def _rank_values(values: Sequence[Any]) -> np.ndarray:
    """Return each value's dense rank, and -1 for a missing value."""
    ranks = {value: rank for rank, value in enumerate(sorted(set(filter(None, values))))}
    return np.array([ranks.get(value, -1) for value in values])
