"""`mmvp.fit`: from labelled clips and annotation tables to a classifier."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config

from mmvp import PRESETS, RECIPES, PathLike
from mmvp.annotations.training_record import TrainingRecord
from mmvp.annotations.types import BACKGROUND, Annotations, build_data_info, normalize_class_name
from mmvp.annotations.validation import validate_clips
from mmvp.apis.classifier import Classifier
from mmvp.apis.manifest import Manifest
from mmvp.apis.model_directory import check_model_destination, read_model
from mmvp.datasets.shots import select_training_clips
from mmvp.datasets.sources import Sources, list_sources, list_tables, read_sources
from mmvp.datasets.transforms import build_spec
from mmvp.detection.detector import Detector
from mmvp.detection.open_set import OpenSetGate
from mmvp.engine.config import load_config
from mmvp.errors import CheckpointError, InputError
from mmvp.features.extraction import concatenate_arrays
from mmvp.file_utils import get_config_path
from mmvp.fusion.report import FitReport
from mmvp.models.backend import (
    build_feature_pipeline,
    build_recognizer,
    fit_closed_form,
    select_device,
)
from mmvp.progress import ProgressCallback

# Keys of the report's `changes`, and the report's per-class entries that they compare.
COMPARED_METRICS = {'clips': 'clips_by_class', 'held_out_top1': 'held_out_top1'}


def fit(
    directory: Sources,
    out: PathLike | None = None,
    recipe: PathLike = 'auto',
    backbone: str | None = None,
    shots: int | None = None,
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
    fully_annotated: bool = False,
    compare: PathLike | None = None,
    progress: ProgressCallback | None = None,
    preset: str | None = None,
) -> Classifier:
    """Fit on class directories or their `train/`, an annotation table, or a list of them.

    Args:
        out: The model directory to write. An existing model needs `overwrite`.
        recipe: One of `mmvp.RECIPES`, or the path of a config.
        preset: The size of the `auto` recipe, one of `mmvp.PRESETS`. The default is `base`, or
            `small` with an annotation table, because `base` encodes each scan window separately.
        shots: Clips per class, sampled by `seed`. By default all clips are used.
        fully_annotated: Treat the time between a table's rows as background.
        compare: The model for the report's `changes`; by default the overwritten one.
    """
    if recipe == 'auto' and preset is None:
        preset = 'small' if list_tables(list_sources(directory)) else 'base'
    config = _load_recipe(recipe, preset, backbone, seed)
    previous = None if compare is None else read_model(Path(compare).expanduser(), trust=True)[0]
    if out is not None:
        check_model_destination(Path(out).expanduser(), overwrite)
        with suppress(CheckpointError):  # Only its report is used, so `trust` is safe.
            previous = previous or read_model(Path(out).expanduser(), trust=True)[0]
    target_device = str(select_device(device))

    annotations = read_sources(directory, 'train', fully_annotated)
    classes, clips = annotations.classes, select_training_clips(annotations, shots, seed)
    if len(classes) < 2:
        raise InputError(
            f'fit requires at least two classes (one may be {BACKGROUND}), not {classes}'
        )
    validation = validate_clips(Annotations(classes, clips), progress=progress)
    validation.raise_errors()

    is_closed_form = config.train_cfg.get('type') == 'ClosedFormLoop'
    loader = config.train_dataloader if is_closed_form else config.get('val_dataloader')
    spec = build_spec(loader.dataset.pipeline if loader else config.test_pipeline)
    if is_closed_form:
        recognizer = build_recognizer(dict(config.model, classes=classes), target_device, seed=seed)
    else:
        from mmvp.engine.runner import train_in_process

        first_source, *extra_sources = map(str, list_sources(directory))
        # Replaced whole, so that no option of the recipe's dataset selects other clips.
        config.train_dataloader.dataset = dict(
            type='FewShotDataset',
            pipeline=config.train_dataloader.dataset.pipeline,
            format='sources',
            data_root=first_source,
            more=extra_sources,
            fully_annotated=fully_annotated,
            shots=shots,
        )
        recognizer = train_in_process(config, target_device, progress)
    recognizer.amp = False
    data_infos = list(map(build_data_info, clips))
    features = build_feature_pipeline(recognizer, spec).extract_all(data_infos, progress)
    fit_report = fit_closed_form(recognizer, features, data_infos) if is_closed_form else None

    centre_views = concatenate_arrays(
        [{k: v[[len(v) // 2]] for k, v in f.items()} for f in features]
    )
    durations = [
        min(validation.durations[c], spec.window / validation.frame_rates[c]) for c in clips
    ]
    labels = np.array([clip.label for clip in clips])
    detector = Detector.fit(
        centre_views['frames'],
        centre_views.get('activity'),
        np.array(durations),
        labels,
        recognizer.get_text_embeddings().cpu().numpy(),
    )
    gate = None
    if feature_name := config.get('open_set_feature'):
        gate = OpenSetGate.fit(feature_name, centre_views[feature_name], labels)
    classifier = Classifier(recognizer, config.model, config.test_pipeline, detector, gate)
    classifier.training_record = TrainingRecord.from_clips(clips)
    classifier.custom_imports = _list_custom_imports(config)
    clip_counts = dict(Counter(classes[clip.label] for clip in clips))
    report = {'recipe': Path(recipe).stem, 'clips': len(clips), 'clips_by_class': clip_counts}
    report |= {
        'preset': preset,
        'expected_top1': None,
        'summary': 'This recipe does not estimate its accuracy.',
    }
    if isinstance(fit_report, FitReport):
        report |= fit_report.to_json(classes)
    if previous is not None:
        report['changes'] = _compare_reports(previous, report)
    classifier.report = report
    if out is not None:
        classifier.save(out, overwrite)
    return classifier


def _load_recipe(recipe: PathLike, preset: str | None, backbone: str | None, seed: int) -> Config:
    if preset is not None and (preset not in PRESETS or recipe != 'auto'):
        raise InputError(f'preset must be {" or ".join(PRESETS)}, and requires the auto recipe')
    is_shipped = recipe in RECIPES
    if not is_shipped and Path(recipe).suffix != '.py':
        raise InputError(f'recipe must be {", ".join(RECIPES)} or a .py config, not {recipe!r}')
    name = f'{recipe}/folder_8shot' + ('_base' if preset == 'base' else '')
    path = get_config_path(name) if is_shipped else Path(recipe).expanduser()
    config = load_config(path, backbone=backbone, seed=seed, import_custom_modules=not is_shipped)
    for key in ('train_cfg', 'test_pipeline'):
        if not config.get(key):
            raise InputError(f'{recipe} has no {key}')
    try:  # Checked here, so that no fit is lost when it is saved.
        json.dumps([config.model, config.test_pipeline], allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f'{recipe}: model and test_pipeline must be valid JSON: {error}'
        ) from error
    build_spec(config.test_pipeline)
    return config


def _list_custom_imports(config: Config) -> list[str]:
    names = (config.get('custom_imports') or {}).get('imports', ())
    return [
        name for name in ([names] if isinstance(names, str) else names) if name != 'mmvp.plugin'
    ]


def _compare_reports(previous: Manifest, report: Mapping[str, Any]) -> dict[str, Any]:
    """Return `[before, after]` for each previous class and metric, with None where unknown."""

    def get_value(values: Any, class_name: str) -> float | None:
        items = values.items() if isinstance(values, dict) else ()
        value = {normalize_class_name(k): v for k, v in items}.get(normalize_class_name(class_name))
        return value if isinstance(value, int | float) else None

    return {
        name: {
            metric: [
                get_value(fit_report.get(key), name) for fit_report in (previous.report, report)
            ]
            for metric, key in COMPARED_METRICS.items()
        }
        for name in previous.classes
    }
