"""Runs the experiments of a published table, with one config per job."""

import hashlib
import json
import runpy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmaction.registry import DATASETS, MODELS
from mmengine.config import Config
from mmengine.device import get_device

from mmvp.benchmarking.cost import get_peak_memory_gb, measure_cost
from mmvp.benchmarking.tables import Row, Table
from mmvp.engine.checkpoints import get_final_checkpoint_path
from mmvp.engine.config import disable_validation, load_config
from mmvp.engine.runner import evaluate_model, train_model
from mmvp.errors import InputError
from mmvp.file_utils import get_config_path, write_text


@dataclass(frozen=True)
class Job:
    """One table row, evaluated on one dataset with one seed."""

    row: Row
    dataset: str
    seed: int
    published: float | None
    config: Config

    @property
    def result_path(self) -> Path:
        return Path(self.config.work_dir, 'result.json')

    def read_result(self) -> dict[str, Any] | None:
        return json.loads(self.result_path.read_bytes()) if self.result_path.exists() else None

    def describe_shots(self) -> str:
        if self.row.zero_shot:
            return 'none'
        dataset = self.config.train_dataloader.dataset
        return dataset.get('shot_list') or f'{dataset.shots} drawn by each seed'

    def run(self) -> None:
        """Train or resume, then test, measure the cost and write `result_path`."""
        checkpoint = None
        if not self.row.zero_shot:
            config = disable_validation(self.config)
            config.resume = True
            checkpoint = get_final_checkpoint_path(train_model(config))
        metrics = evaluate_model(self.config, checkpoint)
        peak_gb = get_peak_memory_gb()
        dataset = DATASETS.build(self.config.test_dataloader.dataset)
        model = MODELS.build(dict(self.config.model, classes=dataset.metainfo['classes']))
        cost = measure_cost(model.to(get_device()), dataset[0])
        result = {name: 100 * metrics[f'acc/{name}'] for name in ('top1', 'top5')}
        write_text(self.result_path, json.dumps(result | cost | {'peak_gb': peak_gb}))


def plan_jobs(
    table: Table,
    seeds: Sequence[int],
    work_dir: Path,
    datasets: Sequence[str] = (),
    rows: Sequence[str] = (),
    overrides: Mapping[str, Any] | None = None,
) -> Iterator[Job]:
    """Yield a table's jobs. `rows` filters its rows, and `datasets` replaces its datasets."""
    overrides = dict(overrides or {})
    datasets = datasets or table.datasets
    if unknown_rows := set(rows) - {row.name for row in table.rows}:
        names = ', '.join(row.name for row in table.rows)
        raise InputError(f'the table has no row {unknown_rows.pop()!r}; it has {names}')
    if len(datasets) > 1 and overrides.keys() & {'data_root', 'shot_list'}:
        raise InputError(
            '--data-root and --shot-list apply to one dataset: select it with --datasets'
        )
    # A published accuracy is comparable only under the paper's settings.
    is_comparable = overrides.keys() <= {'data_root', 'shot_list', 'split'}
    for dataset in datasets:
        for row in table.rows:
            if rows and row.name not in rows:
                continue
            top1_by_dataset = dict(zip(table.datasets, row.published, strict=False))
            published_top1 = top1_by_dataset.get(dataset) if is_comparable else None
            for seed in seeds[:1] if row.zero_shot else seeds:
                config = _load_row_config(table.method, dataset, row, overrides | {'seed': seed})
                # `work_dir` is content-addressed, so tables share only runs with equal settings.
                settings = config.to_dict()
                settings['default_hooks'].pop('visualization', None)  # Does not affect results.
                content = json.dumps(settings, sort_keys=True)
                digest = hashlib.sha256(content.encode()).hexdigest()[:8]
                config.work_dir = str(work_dir / f'{table.method}_{dataset}_seed{seed}_{digest}')
                yield Job(row, dataset, seed, published_top1, config)


def _load_row_config(method: str, dataset: str, row: Row, overrides: dict[str, Any]) -> Config:
    options = {**overrides.get('options', {}), **row.overrides.get('options', {})}
    model = None
    if row.ablation is not None:
        model = runpy.run_path(str(get_config_path(f'{method}/ablations/{row.ablation}')))['model']
    path = get_config_path(f'{method}/{dataset}_8shot')
    config = load_config(path, model=model, **{**overrides, **row.overrides, 'options': options})
    if row.zero_shot:
        # Keep the method's pipeline and template, so that only the prompts differ.
        config.model.update(data_preprocessor=None, cls_head=None)
        config.train_cfg = config.train_dataloader = None
        config.optim_wrapper = config.param_scheduler = None
    return config
