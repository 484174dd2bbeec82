"""Config loading, with overrides that affect several keys. Does not import the Runner."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict

from mmvp.compat import replace_pkg_resources_lookup
from mmvp.engine.input_size import adapt_input_size
from mmvp.errors import InputError

replace_pkg_resources_lookup()  # `_base_` is resolved before `custom_imports`.

LOADERS = ('train_dataloader', 'val_dataloader', 'test_dataloader')
SAMPLERS = ('SampleWindow', 'SampleWholeClip', 'SampleFrames')


def load_config(
    path: str | Path,
    *,
    data_root: str | Path | None = None,
    backbone: str | None = None,
    shots: int | None = None,
    shot_list: str | Path | None = None,
    split: int | None = None,
    frames: int | None = None,
    views: tuple[int, int] | None = None,
    seed: int | None = None,
    model: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    import_custom_modules: bool = True,
) -> Config:
    """Read a config file and apply the overrides that the flags of tools/train.py name.

    `views` is (clips, crops) at test time. `model` and the dotted keys of `options` are merged in.
    """
    if not Path(path).is_file():
        raise InputError(f'{path}: no such config')
    config = Config.fromfile(path, import_custom_modules=import_custom_modules)
    for overrides in ({'model': model or {}}, options or {}):
        config.merge_from_dict(deepcopy(overrides))  # Merging removes `_delete_` keys.
    if 'backbone' not in config.model:
        raise InputError(f'{path}: add `model = dict(backbone=_base_.backbone)`')
    for name in filter(config.get, LOADERS):
        _set_values(config[name].dataset, data_root=data_root and str(data_root), split=split)
    if config.get('train_dataloader'):
        training_set = config.train_dataloader.dataset
        if shots is not None:
            training_set.update(shots=shots, shot_list=None)
        _set_values(training_set, shot_list=shot_list and str(shot_list))
    _set_values(config.model.backbone, name=backbone)
    config.randomness = ConfigDict({'seed': 0} | (config.get('randomness') or {}))
    _set_values(config.randomness, seed=seed)
    if frames is not None:
        config.model.num_frames = frames
        _update_transforms(config, LOADERS, SAMPLERS, clip_len=frames)
    if views is not None:
        _update_transforms(config, ['test_dataloader'], SAMPLERS, num_clips=views[0])
        _update_transforms(config, ['test_dataloader'], ['SpreadCrops'], num_crops=views[1])
    if config.get('adapt_preprocessing', True):
        adapt_input_size(config.model, _get_pipelines(config, LOADERS))
    return config


def disable_validation(config: Config) -> Config:
    """Return a copy without the validation loop."""
    return _remove_stage(config, 'val')


def disable_testing(config: Config) -> Config:
    """Return a copy without the validation and test loops."""
    return _remove_stage(disable_validation(config), 'test')


def _remove_stage(config: Config, stage: str) -> Config:
    config = config.copy()
    config.update({f'{stage}_{suffix}': None for suffix in ('cfg', 'dataloader', 'evaluator')})
    return config


def _set_values(section: dict, **values: Any) -> None:
    section.update({name: value for name, value in values.items() if value is not None})


def _get_pipelines(config: Config, loaders: Sequence[str]) -> list[list[dict]]:
    pipelines = [config[name].dataset.get('pipeline', []) for name in filter(config.get, loaders)]
    # MMAction2's `inference_recognizer` reads `test_pipeline`.
    return [*pipelines, config.test_pipeline] if 'test_pipeline' in config else pipelines


def _update_transforms(
    config: Config, loaders: Sequence[str], types: Sequence[str], **values: Any
) -> None:
    for pipeline in _get_pipelines(config, loaders):
        matches = [transform for transform in pipeline if transform['type'] in types]
        if not matches:
            raise InputError(f'cannot set {", ".join(values)}: a pipeline has no {types[0]}')
        matches[0].update(values)
