"""Builds a pipeline from mmvp's own transforms, as exported and untrusted models require."""

from collections.abc import Sequence
from typing import Any

from mmvp.errors import InputError
from mmvp.motion.crop import CropMotion
from mmvp.motion.transform import MeasureMotion
from mmvp.transforms.base import Results
from mmvp.transforms.decoding import VideoReaderDecode, VideoReaderInit
from mmvp.transforms.exposure import CorrectExposure
from mmvp.transforms.sampling import SampleWholeClip, SampleWindow
from mmvp.transforms.spatial import Resize, SpreadCrops
from mmvp.transforms.spec import PACKING_TYPES, Config, NamedArrays, PreprocessingSpec

TRANSFORM_TYPES = (
    VideoReaderInit, SampleWindow, SampleWholeClip, VideoReaderDecode, CropMotion, MeasureMotion,
    CorrectExposure, SpreadCrops,
)  # fmt: skip
# Without these upper bounds, a few bytes of JSON could allocate all memory.
MAX_TRANSFORMS = 12
MAX_VALUES = dict(
    clip_len=64,
    motion_frames=257,
    num_clips=10,
    num_crops=5,
    crop_size=1024,
    scale=1024,
    size=512,
    frame_count=64,
)
# MMAction2's registry builds these types for `show` and reports; `_scope_` would import a module.
PACKING_ARGUMENTS = {
    'FormatShape': {'input_format'},
    'PackActionInputs': {'meta_keys', 'algorithm_keys'},
}
# These arrays are used by cross-validation and detection, and are not inputs of an exported graph.
AUXILIARY_NAMES = ('background', 'activity')


def build_steps(pipeline: Sequence[Config]) -> PreprocessingSpec:
    """Build `pipeline`. A third-party transform or a value above `MAX_VALUES` is an error."""
    if len(pipeline) > MAX_TRANSFORMS:
        raise InputError(f'the pipeline has {len(pipeline)} transforms; limit {MAX_TRANSFORMS}')
    for config in pipeline:
        if config['type'] in PACKING_TYPES:
            _check_packing_arguments(config)
    return PreprocessingSpec(pipeline, _build_transform)


def _check_packing_arguments(config: Config) -> None:
    name = config['type']
    for key in sorted(config.keys() - {'type'}):
        values = config[key] if isinstance(config[key], list | tuple) else [config[key]]
        if key not in PACKING_ARGUMENTS[name] or not all(isinstance(v, str) for v in values):
            raise InputError(f'{name} has an unsupported argument: {key} = {config[key]!r}')


def _build_transform(config: Config) -> Any:
    arguments = dict(config)
    name = arguments.pop('type')
    cls = next(
        (candidate for candidate in (*TRANSFORM_TYPES, Resize) if candidate.__name__ == name), None
    )
    if cls is None:
        raise InputError(f'the transform {name} is not part of mmvp')
    for key in arguments.keys() & MAX_VALUES.keys():
        values = arguments[key] if isinstance(arguments[key], list | tuple) else [arguments[key]]
        if not all(type(value) is int and value <= MAX_VALUES[key] for value in values):
            raise InputError(f'{name} has {key} = {arguments[key]}; limit {MAX_VALUES[key]}')
    try:
        return cls(**arguments)
    except (TypeError, KeyError) as error:
        raise InputError(f'{name} has an unsupported argument: {error}') from error


def prepare_inputs(steps: PreprocessingSpec, clip: Results) -> NamedArrays:
    """Return the exported graph's inputs for the V views of one clip.

    `frames` is uint8 of shape (V, T, H, W, 3). `motion`, if measured, has shape (V, 138).
    """
    return {k: v for k, v in steps.prepare_clip(clip).items() if k not in AUXILIARY_NAMES}
