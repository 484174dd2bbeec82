"""Building, validating and recording the training set of a run."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from mmaction.registry import DATASETS
from mmengine.dataset import BaseDataset
from mmengine.dist import master_only
from mmengine.runner import Runner

from mmvp.annotations.duplicates import check_no_shared_files, find_copies
from mmvp.annotations.types import Annotations, Clip, format_truncated_list
from mmvp.datasets.dataset import FewShotDataset
from mmvp.datasets.shots import write_shots
from mmvp.engine.clip_check import probe_clips
from mmvp.errors import InputError
from mmvp.file_utils import atomic_path
from mmvp.progress import ProgressCallback

SHOTS_FILE = 'shots.txt'
# Some official splits contain duplicates, which must stay for results to be comparable.
OFFICIAL_FORMATS = ('ucf101', 'hmdb51', 'arid', 'egtea', 'ssv2', 'ek100_verb')


def build_training_set(
    runner: Runner, config: Mapping[str, Any], seed: int, progress: ProgressCallback | None
) -> BaseDataset:
    """Build a dataset config. A `FewShotDataset` is checked for unreadable and leaked clips."""
    if not _is_few_shot(config):
        return DATASETS.build(config)
    dataset = DATASETS.build({'seed': seed, **config})
    if not len(dataset):
        raise InputError(f'{config["data_root"]} has no training clips')
    clips_by_loader = _list_evaluation_clips(runner, dataset.metainfo['classes'])
    test_clips = list(dict.fromkeys(chain(*clips_by_loader.values())))
    check_no_shared_files(dataset.listed_clips, test_clips)
    read_errors, digests = probe_clips(
        [*dataset.clips, *test_clips], progress, compute_digests=True
    )

    used_clips = {*dataset.clips, *clips_by_loader.get('val_dataloader', ())}
    errors = [error for clip, error in read_errors.items() if clip in used_clips]
    if warnings := [error for clip, error in read_errors.items() if clip not in used_clips]:
        runner.logger.warning(
            f'{len(warnings)} test clips cannot be read: {format_truncated_list(warnings)}'
        )
    for duplicate in find_copies(dataset.clips, test_clips, digests):
        if config.get('format') in OFFICIAL_FORMATS:
            runner.logger.warning(f'{duplicate}; the official protocol keeps both')
        else:
            errors.append(str(duplicate))
    if errors:
        raise InputError('\n'.join(errors))
    return dataset


def _list_evaluation_clips(runner: Runner, classes: Sequence[str]) -> dict[str, tuple[Clip, ...]]:
    """Return each evaluation loader's clips, relabeled with the training set's `classes`."""
    clips_by_loader: dict[str, tuple[Clip, ...]] = {}
    previous_config: dict[str, Any] = {}
    for name in ('val_dataloader', 'test_dataloader'):
        config = (runner.cfg.get(name) or {}).get('dataset', {})
        if not _is_few_shot(config):
            continue
        config = {**config, 'pipeline': (), 'lazy_init': True}
        if config != previous_config:  # The two loaders usually differ only in their pipelines.
            dataset, previous_config = DATASETS.build(config), config
            annotations = Annotations(dataset.metainfo['classes'], dataset.clips)
        clips_by_loader[name] = annotations.with_classes(classes).clips
    return clips_by_loader


@master_only
def record_shots(dataset: BaseDataset, work_dir: str) -> None:
    if isinstance(dataset, FewShotDataset):
        with atomic_path(Path(work_dir, SHOTS_FILE)) as temporary_path:
            write_shots(dataset.clips, temporary_path)


def compute_dataset_digest(dataset: BaseDataset) -> str:
    """Hash the clip names, order and labels, independently of the dataset's root directory."""
    infos = (dataset.get_data_info(index) for index in range(len(dataset)))
    listing = [(info.get('clip_name'), info['label']) for info in infos]
    return hashlib.sha256(repr(listing).encode()).hexdigest()


def _is_few_shot(config: Mapping[str, Any]) -> bool:
    return isinstance(config, Mapping) and config.get('type') in ('FewShotDataset', FewShotDataset)
