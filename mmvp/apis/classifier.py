"""A recognizer in torch with its preprocessing, detector and training record."""

import json
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from mmvp import PathLike
from mmvp.annotations.training_record import TrainingRecord
from mmvp.apis.evaluation import Evaluation, compute_outputs
from mmvp.apis.manifest import MODEL_FORMAT_VERSION, Manifest
from mmvp.apis.model_directory import read_model, write_model
from mmvp.datasets.sources import Sources
from mmvp.datasets.transforms import build_spec
from mmvp.detection.detector import Detector
from mmvp.detection.open_set import OpenSetGate
from mmvp.engine.config import load_config
from mmvp.errors import CheckpointError, InputError, WeightsError
from mmvp.file_utils import check_output_path, get_config_path
from mmvp.inference.predictor import Predictor, Video
from mmvp.models import CLIPRecognizer
from mmvp.models.backend import build_feature_pipeline, build_recognizer, select_device
from mmvp.progress import ProgressCallback

if TYPE_CHECKING:
    from mmvp.export.onnx_export import ExportResult

DETECTOR_PREFIX, GATE_PREFIX = 'detector.', 'open_set.'


class Classifier(Predictor):
    """Returned by `mmvp.fit`, `mmvp.load` and `mmvp.zero_shot`. `report` describes the fit."""

    def __init__(
        self,
        recognizer: CLIPRecognizer,
        model_config: Mapping[str, Any],
        pipeline: Sequence[Mapping[str, Any]],
        detector: Detector | None = None,
        open_set_gate: OpenSetGate | None = None,
    ) -> None:
        recognizer.amp = False  # Full precision gives the same scores on every device.
        super().__init__(
            build_feature_pipeline(recognizer, build_spec(pipeline)), detector, open_set_gate
        )
        self.recognizer, self.model_config = recognizer, model_config
        self.report: dict[str, Any] = {}
        self.training_record = TrainingRecord()
        self.custom_imports: list[str] = []

    @classmethod
    def load(cls, directory: Path, device: str | None, trust: bool, fast: bool) -> Self:
        manifest, state = read_model(directory, trust)
        for module_name in manifest.custom_imports:
            try:
                import_module(module_name)
            except ModuleNotFoundError as error:
                raise CheckpointError(f'{directory} needs the module {error.name}') from error
        detector_arrays, gate_arrays = (
            _pop_arrays(state, p) for p in (DETECTOR_PREFIX, GATE_PREFIX)
        )
        select_device(device)  # Outside the `try`, which attributes errors to the directory.
        try:
            recognizer = build_recognizer(manifest.model, device, fast)
            recognizer.load_state_dict(state)
            sizes = len(recognizer.classes), recognizer.backbone.dim
            detector = Detector.from_arrays(detector_arrays, *sizes) if detector_arrays else None
            gate = OpenSetGate.from_arrays(gate_arrays, sizes[0]) if gate_arrays else None
            classifier = cls(recognizer, manifest.model, manifest.pipeline, detector, gate)
        except WeightsError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError, AssertionError) as error:
            raise CheckpointError(f'{directory}: the model is damaged: {error}') from error
        if list(recognizer.classes) != manifest.classes:
            raise CheckpointError(f'{directory}: the classes in model.json differ from the weights')
        classifier.report, classifier.custom_imports = manifest.report, manifest.custom_imports
        classifier.training_record = TrainingRecord(
            frozenset(manifest.training_clips), manifest.training_stretches
        )
        return classifier

    @classmethod
    def zero_shot(
        cls,
        labels: Sequence[str],
        backbone: str | None = None,
        device: str | None = None,
        fast: bool = False,
    ) -> Self:
        """Build a model that scores clips against free-text `labels`, with no training."""
        if isinstance(labels, str) or len(labels) < 2 or not all(map(str.strip, labels)):
            raise InputError(f'labels must be at least two non-empty strings, not {labels!r}')
        path = get_config_path('auto/zero_shot')
        config = load_config(path, backbone=backbone, import_custom_modules=False)
        recognizer = build_recognizer(dict(config.model, classes=labels), device, fast)
        return cls(recognizer, config.model, config.test_pipeline)

    def save(self, directory: PathLike, overwrite: bool = False) -> None:
        """Write a model directory."""
        model, pipeline = json.loads(json.dumps([self.model_config, self.pipeline.spec.configs]))
        manifest = Manifest(
            format_version=MODEL_FORMAT_VERSION,
            classes=list(self.classes),
            model=model,
            pipeline=pipeline,
            report=self.report,
            training_clips=sorted(self.training_record.clips),
            training_stretches=self.training_record.intervals,
            custom_imports=self.custom_imports,
        )
        state = self.recognizer.state_dict()
        if self.detector is not None:
            arrays = self.detector._asdict().items()
            state |= {DETECTOR_PREFIX + name: torch.from_numpy(array) for name, array in arrays}
        if self.open_set_gate is not None:
            arrays = self.open_set_gate.to_arrays().items()
            state |= {GATE_PREFIX + name: torch.from_numpy(array) for name, array in arrays}
        write_model(Path(directory).expanduser(), manifest, state, overwrite)

    def evaluate(
        self,
        directory: Sources,
        report: PathLike | None = None,
        threshold: float | None = None,
        min_duration: float | None = None,
        overwrite: bool = False,
        progress: ProgressCallback | None = None,
    ) -> Evaluation:
        """Test on class directories or their `test/`, an annotation table, or a list of them.

        A table's recordings are also scanned, with `threshold` and `min_duration` as in `scan`.
        `report` is an HTML file to write.
        """
        path = None if report is None else check_output_path(report, ('.html', '.htm'), overwrite)
        outputs = compute_outputs(
            self, self.training_record, directory, threshold, min_duration, progress
        )
        if path is not None:
            from mmvp.apis.report import write_report  # Jinja2 and Matplotlib are slow to import.

            write_report(self.recognizer, self.pipeline.spec, self.report, outputs, path)
        return outputs.evaluation

    def show(self, video: Video, out: PathLike, overwrite: bool = False) -> None:
        """Visualise the model's input and prediction for one clip, as a .png or .mp4 file."""
        from mmvp.apis.show import write_visualization

        write_visualization(self, self.recognizer, video, out, overwrite)

    def export(self, out: PathLike, overwrite: bool = False) -> 'ExportResult':
        """Write one .onnx file, in this model's precision, that runs without torch."""
        from mmvp.export.onnx_export import export_model

        path = check_output_path(out, ('.onnx',), overwrite)
        return export_model(self, self.recognizer, self.model_config, path)


def _pop_arrays(state: dict[str, torch.Tensor], prefix: str) -> dict[str, np.ndarray]:
    names = [name for name in state if name.startswith(prefix)]
    return {name.removeprefix(prefix): state.pop(name).float().numpy() for name in names}
