import json
import shlex
import statistics
import sys

import pytest

from mmvp.benchmarking.reproduce import plan_jobs
from mmvp.benchmarking.tables import TABLES
from mmvp.cli import reproduce
from tests.helpers import ROOT, SHORT_RUN_OPTIONS, run_program


@pytest.mark.parametrize('name', TABLES)
def test_table_rows_have_distinct_configs(name, tmp_path):
    table = TABLES[name]
    jobs = list(plan_jobs(table, [0], tmp_path, datasets=table.datasets[:1]))
    assert len({job.config.work_dir for job in jobs}) == len(table.rows)
    assert all((job.published is not None) == name.startswith('wm') for job in jobs)


def test_row_applies_ablation_to_dataset_config(tmp_path):
    (job,) = plan_jobs(TABLES['ev_temporal'], [3], tmp_path, ['ssv2'], ['LSTM x2'])
    assert job.config.model.cls_head == dict(type='LSTMHead', depth=2)
    assert job.config.model.data_preprocessor.context is False
    assert job.config.model.consistency_weight == 0.01
    assert job.config.randomness.seed == 3


def test_published_accuracy_is_omitted_for_changed_settings(tmp_path):
    def get_published_accuracy(**overrides):
        return next(
            plan_jobs(TABLES['wm_main'], [0], tmp_path, ['ucf101'], ['both'], overrides)
        ).published

    assert get_published_accuracy(data_root='/data') == 84.3
    assert get_published_accuracy(backbone='RN50') is None


def test_jobs_are_listed_run_once_and_reported(tiny_clip, clips, tmp_path, monkeypatch, capsys):
    options = [
        f'{key}={value}' for key, value in SHORT_RUN_OPTIONS.items() if not isinstance(value, dict)
    ]
    command = [
        *f'{ROOT}/tools/reproduce.py wm_main --datasets folder --seeds 0 1 --frames 2'.split(),
        *['--rows', 'mean of frames', 'trademark', '--backbone', tiny_clip],
        *['--data-root', str(clips), '--work-dir', str(tmp_path), '--cfg-options', *options],
    ]

    def run_tool(*flags):
        monkeypatch.setattr(sys, 'argv', [*command, *flags])
        reproduce.main()
        return capsys.readouterr().out.splitlines()

    job_commands = run_tool('--list')
    assert len(job_commands) == 3  # The zero-shot row has one job for all seeds.
    run_program(*shlex.split(job_commands[1])[1:])
    assert run_tool('--list') == [job_commands[0], job_commands[2]]
    assert 'not run' in run_tool('--report')[-2]
    run_tool('--job', '0')
    run_tool('--job', '2')
    monkeypatch.setattr('subprocess.call', lambda *args, **kwargs: pytest.fail('a job ran again'))
    cells = [cell.strip() for cell in run_tool()[-1].split('|')[1:-1]]
    results = [json.loads(path.read_text()) for path in tmp_path.glob('*/result.json')]
    top1 = [result['top1'] for result in results if result['trained_parameters']]
    expected_top1 = f'{statistics.mean(top1):.1f} ± {statistics.stdev(top1):.1f}'
    assert cells[:4] == ['folder', 'trademark', '0 1', expected_top1]
    assert (cells[6], cells[-1]) == ('16,832', '8 drawn by each seed')
    assert all(result['gflops'] > 0 and result['peak_gb'] > 0.1 for result in results)
