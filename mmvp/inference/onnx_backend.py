"""Runs an exported file with only ONNX Runtime, PyAV and OpenCV."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmvp.errors import CheckpointError, InputError
from mmvp.extras import require
from mmvp.features.extraction import FeaturePipeline
from mmvp.inference.onnx_metadata import FEATURE_PREFIX, ExportMetadata
from mmvp.inference.predictor import Predictor
from mmvp.pipeline.portable import build_steps
from mmvp.transforms.spec import NamedArrays

CPU_PROVIDER, CUDA_PROVIDER = 'CPUExecutionProvider', 'CUDAExecutionProvider'


class OnnxBackend:
    batch_size = 1

    def __init__(self, runtime: Any, path: Path, providers: list[Any]) -> None:
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # Errors are raised as exceptions anyway.
        # Idle threads would busy-wait on the cores that decode the next clip.
        options.add_session_config_entry('session.intra_op.allow_spinning', '0')
        self._graph = runtime.InferenceSession(path, options, providers)
        shapes = {output.name: output.shape for output in self._graph.get_outputs()}
        self._feature_outputs = [name for name in shapes if name.startswith(FEATURE_PREFIX)]
        self.metadata = ExportMetadata.decode(
            self._graph.get_modelmeta().custom_metadata_map,
            dim=shapes.get(f'{FEATURE_PREFIX}frames', [0])[-1],
        )
        self._head = runtime.InferenceSession(self.metadata.head, options, [CPU_PROVIDER])
        self._head_inputs = [node.name for node in self._head.get_inputs()]
        self.classes, self.is_framewise = self.metadata.classes, self.metadata.framewise

    def extract_features(self, inputs: NamedArrays) -> NamedArrays:
        # Shared windows pass no `motion`, on which only the unused `scores` output depends.
        feed = {
            node.name: inputs[node.name]
            if node.name in inputs
            else np.zeros((len(inputs['frames']), *node.shape[1:]), np.float32)
            for node in self._graph.get_inputs()
        }
        outputs = zip(
            self._feature_outputs, self._graph.run(self._feature_outputs, feed), strict=True
        )
        passthrough_inputs = {
            k: v for k, v in inputs.items() if k in self._head_inputs or k not in feed
        }
        return passthrough_inputs | {
            name.removeprefix(FEATURE_PREFIX): array for name, array in outputs
        }

    def classify(self, features: NamedArrays) -> np.ndarray:
        return self._head.run(['scores'], {name: features[name] for name in self._head_inputs})[0]


class ExportedClassifier(Predictor):
    """Returned by `mmvp.load` for an .onnx file. `licences` gives the terms of its weights."""

    def __init__(self, path: Path, device: str | None = None) -> None:
        runtime = require('onnxruntime', 'onnx')
        providers = _select_providers(runtime.get_available_providers(), device)
        if not path.is_file():
            raise CheckpointError(f'{path}: no such file')
        try:
            backend = OnnxBackend(runtime, path, providers)
            spec = build_steps(backend.metadata.pipeline)
        except InputError as error:
            raise CheckpointError(f'{path}: {error}') from error
        except Exception as error:  # ONNX Runtime's errors have no common base class.
            cause = str(error).strip().partition('\n')[0]
            raise CheckpointError(f'{path}: the model is damaged: {cause}') from error
        super().__init__(
            FeaturePipeline(spec, backend), backend.metadata.detector, backend.metadata.open_set
        )
        self.licences = backend.metadata.licences


def _select_providers(available: Sequence[str], device: str | None) -> list[Any]:
    default = 'cuda' if CUDA_PROVIDER in available else 'cpu'
    device_type, _, index = (device or default).partition(':')
    if device_type == 'cpu':
        return [CPU_PROVIDER]
    if device_type != 'cuda' or CUDA_PROVIDER not in available:
        raise InputError(f'ONNX Runtime cannot use the device {device!r}')
    return [(CUDA_PROVIDER, {'device_id': index or '0'}), CPU_PROVIDER]
