"""The preprocessing spec: a test pipeline as data, shared by the clip and stream paths."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import dropwhile
from typing import Any

import numpy as np

from mmvp.errors import InputError
from mmvp.transforms.base import Results, is_deterministic
from mmvp.transforms.decoding import VideoReaderDecode

type Config = Mapping[str, Any]
type NamedArrays = dict[str, np.ndarray]

# These transforms only convert to MMAction2's batch format, so the spec reads but never runs them.
PACKING_TYPES = ('FormatShape', 'PackActionInputs')


class PreprocessingSpec:
    """A deterministic pipeline, and its sampling parameters.

    `configs` is the pipeline's config, and `build_transform` builds one of its entries.
    """

    def __init__(self, configs: Sequence[Config], build_transform: Callable[[Config], Any]) -> None:
        self.configs = [dict(config) for config in configs]
        packing_configs = list(
            dropwhile(lambda config: config['type'] not in PACKING_TYPES, configs)
        )
        if any(config['type'] not in PACKING_TYPES for config in packing_configs):
            raise InputError(f'no transform may follow {" or ".join(PACKING_TYPES)}')
        self.packed_names = [
            name for entry in packing_configs for name in entry.get('algorithm_keys', ())
        ]
        self.transforms = list(map(build_transform, configs[: len(configs) - len(packing_configs)]))
        for number, transform in enumerate(self.transforms, start=1):
            if not is_deterministic(transform):
                raise InputError(
                    'feature extraction requires a deterministic pipeline, but transform '
                    f'{number} is {type(transform).__name__}; see `FixedTransform`'
                )
        self.clip_len: int = self._get_parameter('clip_len', 1)
        self.motion_frames: int = self._get_parameter('motion_frames', 0)
        self.window: float = self._get_parameter('window', math.inf)  # A frame count.
        self.short_side: int | None = self._get_parameter('short_side', None)

    @property
    def cache_key(self) -> str:
        return json.dumps(self.configs, sort_keys=True, default=repr)

    @property
    def accepts_frame_source(self) -> bool:
        """Whether frames can come from an array or a stream, and not only from a file."""
        return any(isinstance(transform, VideoReaderDecode) for transform in self.transforms)

    def prepare_clip(self, data_info: Results) -> NamedArrays:
        """Return uint8 `frames` of shape (V, T, H, W, 3) and each packed array, for V views.

        `data_info` holds `filename`, and optionally `start` and `end`; or a `video_reader`.
        """
        if 'filename' not in data_info and not self.accepts_frame_source:
            raise InputError('frames in memory require a pipeline with VideoReaderDecode')
        results = _run_transforms(
            self.transforms, {'start_index': 0, 'modality': 'RGB', **data_info}
        )
        frames = np.stack(results['imgs'])
        frames = frames.reshape(-1, results['clip_len'], *frames.shape[1:])
        packed_arrays = {
            name: np.asarray(results[name]) for name in self.packed_names if name in results
        }
        return {'frames': frames} | {
            k: v[None].repeat(len(frames), 0) for k, v in packed_arrays.items()
        }

    def prepare_frames(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        """Transform T decoded frames as a clip's view frames. Returns the centre crop.

        Requires `accepts_frame_source`.
        """
        transforms = dropwhile(lambda t: not isinstance(t, VideoReaderDecode), self.transforms)
        next(transforms)
        results = dict(
            imgs=[frame.copy() for frame in frames],  # Some transforms work in place.
            img_shape=frames[0].shape[:2],
            clip_len=len(frames),
            num_clips=1,
            modality='RGB',
        )
        view_transforms = (t for t in transforms if not getattr(t, 'uses_motion_frames', False))
        crops = _run_transforms(view_transforms, results)['imgs']
        return np.stack(crops[len(crops) // len(frames) // 2 * len(frames) :][: len(frames)])

    def _get_parameter(self, name: str, default: Any) -> Any:
        return next((getattr(t, name) for t in self.transforms if hasattr(t, name)), default)


def _run_transforms(transforms: Iterable[Any], results: Results) -> Results:
    for transform in transforms:
        results = transform(results)
    return results
