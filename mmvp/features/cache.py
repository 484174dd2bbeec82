"""The on-disk cache of clip features."""

import hashlib
from pathlib import Path

from mmvp import __version__
from mmvp.annotations.fingerprint import compute_content_digest
from mmvp.tensor_store import TensorStore
from mmvp.transforms.base import Results
from mmvp.transforms.spec import PreprocessingSpec

# Increment whenever the same video, config and weights produce different features.
FEATURES_VERSION = 3
MAX_BYTES = 1_000_000_000


class FeatureCache(TensorStore):
    """One file for each clip, keyed by its content, the preprocessing and the extractors."""

    def __init__(self, model_key: str, spec: PreprocessingSpec) -> None:
        super().__init__('features', MAX_BYTES)
        self._prefix = repr((__version__, FEATURES_VERSION, model_key, spec.cache_key))

    def compute_key(self, data_info: Results) -> str:
        path, start, end = (data_info.get(name) for name in ('filename', 'start', 'end'))
        content_digest = compute_content_digest(Path(str(path)), start, end)
        return hashlib.sha256((self._prefix + content_digest).encode()).hexdigest()
