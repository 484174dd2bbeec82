"""The command line of tools/reproduce.py."""

import argparse
import shlex
import subprocess
import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING

from mmvp.benchmarking.tables import TABLES
from mmvp.cli.common import format_table, parse_seed, report_input_errors
from mmvp.cli.openmmlab import add_override_arguments, get_config_overrides
from mmvp.errors import InputError

if TYPE_CHECKING:
    from mmvp.benchmarking.reproduce import Job

COLUMNS = (
    'Dataset', 'Row', 'Seeds', 'Top-1', 'Published', 'Top-5',
    'Trained', 'GFLOPs', 'Clips/s', 'Peak GB', 'Shots',
)  # fmt: skip


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description='Reproduce a table from one of the papers. Completed runs are skipped.',
        epilog='tables:\n' + '\n'.join(f'  {name:16}{t.title}' for name, t in TABLES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument('table', choices=TABLES, metavar='TABLE')
    parser.add_argument('--seeds', type=parse_seed, nargs='+', default=[0, 1, 2])
    parser.add_argument('--datasets', nargs='+', default=(), help='such as ucf101, or folder')
    parser.add_argument('--rows', nargs='+', default=(), help='only these rows')
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/reproduce'))
    add_override_arguments(parser)
    action = parser.add_mutually_exclusive_group()
    action.add_argument('--list', action='store_true', help='print a command per pending job')
    action.add_argument('--report', action='store_true', help='print the completed results')
    action.add_argument('--job', type=int, help='run this job only')
    return parser


@report_input_errors()
def main() -> None:
    args = _build_parser().parse_args()
    from mmvp.benchmarking.reproduce import plan_jobs

    table, seeds = TABLES[args.table], list(dict.fromkeys(args.seeds))
    jobs = list(
        plan_jobs(table, seeds, args.work_dir, args.datasets, args.rows, get_config_overrides(args))
    )
    if args.job is not None:
        if args.job not in range(len(jobs)):
            raise InputError(f'--job must be from 0 to {len(jobs) - 1}, not {args.job}')
        if jobs[args.job].read_result() is None:
            jobs[args.job].run()
        return
    command = [sys.executable, *(arg for arg in sys.argv if arg != '--list'), '--job']
    pending_commands = [
        [*command, str(i)] for i, job in enumerate(jobs) if job.read_result() is None
    ]
    if args.list:
        for job_command in pending_commands:
            print(shlex.join(job_command))
        return
    failure_count = 0
    if not args.report:
        # One process per job isolates its peak memory and its failures.
        failure_count = sum(
            subprocess.call(argv, stdout=sys.stderr) != 0 for argv in pending_commands
        )
    groups = groupby(jobs, lambda job: (job.dataset, job.row.name))
    rows = [_format_row(list(group)) for _, group in groups]
    print(f'{table.title}\n\n{format_table(COLUMNS, rows)}')
    if failure_count:
        raise InputError(
            f'{failure_count} of {len(pending_commands)} jobs failed; see their errors above'
        )


def _format_row(jobs: Sequence['Job']) -> list[str]:
    first_job = jobs[0]
    results = {job.seed: result for job in jobs if (result := job.read_result()) is not None}
    published_top1 = '' if first_job.published is None else f'{first_job.published:.1f}'

    def format_mean(name: str, spec: str, with_stdev: bool = False) -> str:
        values = [result[name] for result in results.values()]
        if not values:
            return 'not run' if name == 'top1' else ''
        deviation = f' ± {stdev(values):{spec}}' if with_stdev and len(values) > 1 else ''
        return f'{fmean(values):{spec}}{deviation}'

    return [
        first_job.dataset,
        first_job.row.name,
        ' '.join(map(str, results)),
        format_mean('top1', '.1f', with_stdev=True),
        published_top1,
        format_mean('top5', '.1f', with_stdev=True),
        format_mean('trained_parameters', ',.0f'),
        format_mean('gflops', '.1f'),
        format_mean('clips_per_second', '.1f'),
        format_mean('peak_gb', '.1f'),
        first_job.describe_shots(),
    ]
