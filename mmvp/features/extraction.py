"""Batched feature extraction for fitting, evaluation, prediction and scanning."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched, groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmvp.errors import VideoError
from mmvp.features.backend import Backend
from mmvp.progress import ProgressCallback, track_progress
from mmvp.transforms.base import Results
from mmvp.transforms.spec import NamedArrays, PreprocessingSpec

if TYPE_CHECKING:  # The cache imports safetensors, which an ONNX-only installation lacks.
    from mmvp.features.cache import FeatureCache

MIN_READER_THREADS, MAX_READER_THREADS = 2, 8


class _LoadedClip(NamedTuple):
    """`result` is a cache hit or an error. Otherwise `inputs` still have to be encoded."""

    result: NamedArrays | VideoError | None = None
    inputs: NamedArrays | None = None
    cache_key: str | None = None


@dataclass(frozen=True)
class FeaturePipeline:
    """Runs clips through `spec` and `backend`, with an optional feature `cache` for files."""

    spec: PreprocessingSpec
    backend: Backend
    cache: 'FeatureCache | None' = None

    def extract(self, data_infos: Iterable[Results]) -> Iterator[NamedArrays | VideoError]:
        """Yield each clip's features, whose first axis is the view, or its read error."""
        batch_size = self.backend.batch_size
        thread_count = min(max(batch_size, MIN_READER_THREADS), MAX_READER_THREADS)
        with ThreadPoolExecutor(thread_count) as executor:
            clips = executor.map(
                self._load_clip, data_infos, buffersize=max(batch_size, thread_count)
            )
            for batch in batched(clips, batch_size):
                batch_features = self._encode_batch(
                    [c.inputs for c in batch if c.inputs is not None]
                )
                for clip in batch:
                    if clip.result is not None:
                        yield clip.result
                        continue
                    features = next(batch_features)
                    if self.cache is not None and clip.cache_key is not None:
                        self.cache.write(clip.cache_key, features)
                    yield features

    def extract_all(
        self, data_infos: Sequence[Results], progress: ProgressCallback | None = None
    ) -> list[NamedArrays]:
        """Return every clip's features, or raise one error that lists all unreadable clips."""
        results = list(
            track_progress(self.extract(data_infos), 'Encoding', len(data_infos), progress)
        )
        if errors := [str(result) for result in results if isinstance(result, VideoError)]:
            raise VideoError('\n'.join(errors))
        return [result for result in results if not isinstance(result, VideoError)]

    def _load_clip(self, data_info: Results) -> _LoadedClip:
        try:
            key = None
            if self.cache is not None and 'filename' in data_info:
                key = self.cache.compute_key(data_info)
                if features := self.cache.read(key):
                    return _LoadedClip(features)
            return _LoadedClip(inputs=self.spec.prepare_clip(data_info), cache_key=key)
        except VideoError as error:
            return _LoadedClip(error)

    def _encode_batch(self, clips: Sequence[NamedArrays]) -> Iterator[NamedArrays]:
        # A pipeline without a crop gives clips of different shapes.
        for _, group in groupby(clips, lambda inputs: [value.shape for value in inputs.values()]):
            inputs = list(group)
            features = self.backend.extract_features(concatenate_arrays(inputs))
            parts = {name: np.split(array, len(inputs)) for name, array in features.items()}
            yield from (
                {name: parts[name][index] for name in parts} for index in range(len(inputs))
            )


def concatenate_arrays(parts: Sequence[NamedArrays]) -> NamedArrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
