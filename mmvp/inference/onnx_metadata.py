"""The metadata of an exported file. Each entry is JSON."""

import base64
import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from mmvp.detection.detector import Detector
from mmvp.detection.open_set import OpenSetGate
from mmvp.errors import CheckpointError, check_format_version

EXPORT_FORMAT_VERSION = 2
# The name prefix of the graph outputs that are inputs to the head.
FEATURE_PREFIX = 'encoded_'


class ExportMetadata(NamedTuple):
    classes: list[str]
    pipeline: list[dict[str, Any]]
    framewise: bool
    fast: bool
    licences: dict[str, str]
    detector: Detector | None
    head: bytes  # The head alone, as a serialised ONNX model.
    open_set: OpenSetGate | None = None

    def encode(self) -> dict[str, str]:
        fields = self._asdict() | dict(
            format_version=EXPORT_FORMAT_VERSION,
            detector=self.detector and self.detector._asdict(),
            head=base64.b64encode(self.head).decode(),
            open_set=self.open_set and self.open_set.to_arrays(),
        )
        return {
            name: json.dumps(value, default=np.ndarray.tolist) for name, value in fields.items()
        }

    @classmethod
    def decode(cls, entries: Mapping[str, str], dim: int) -> Self:
        if 'format_version' not in entries:
            raise CheckpointError('the file was not written by `mmvp export`')
        check_format_version(json.loads(entries['format_version']), EXPORT_FORMAT_VERSION)
        entries = {'open_set': 'null', **entries}  # Format version 1 has no `open_set` entry.
        fields = {name: json.loads(entries[name]) for name in cls._fields}
        class_count = len(fields['classes'])
        if fields['detector'] is not None:
            fields['detector'] = Detector.from_arrays(
                _to_arrays(fields['detector']), class_count, dim
            )
        if fields['open_set'] is not None:
            fields['open_set'] = OpenSetGate.from_arrays(
                _to_arrays(fields['open_set']), class_count
            )
        fields['head'] = base64.b64decode(fields['head'])
        return cls(**fields)


def _to_arrays(lists: Mapping[str, list]) -> dict[str, np.ndarray]:
    return {name: np.array(values, float) for name, values in lists.items()}
