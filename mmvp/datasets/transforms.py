"""Registers mmvp's transforms with MMAction2, and builds specs that may use any registered one."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mmaction.registry import TRANSFORMS

from mmvp.errors import InputError
from mmvp.pipeline.portable import TRANSFORM_TYPES, build_steps
from mmvp.transforms.spec import Config, PreprocessingSpec

for _transform_type in TRANSFORM_TYPES:
    TRANSFORMS.register_module(module=_transform_type)


def build_spec(pipeline: Sequence[Config]) -> PreprocessingSpec:
    """Build a trusted pipeline. MMAction2's transforms are imported only if it needs them."""
    with suppress(InputError):
        return build_steps(pipeline)
    return PreprocessingSpec(pipeline, build_transform)


def build_transform(config: Config) -> Any:
    # JSON has only lists, and MMAction2's transforms require tuples.
    return TRANSFORMS.build({k: tuple(v) if isinstance(v, list) else v for k, v in config.items()})
