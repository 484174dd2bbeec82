"""The command line of tools/analyze_shift.py."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from mmvp.cli.common import format_table, report_input_errors
from mmvp.cli.openmmlab import add_override_arguments, get_config_overrides
from mmvp.engine.config import load_config
from mmvp.file_utils import check_output_path, get_config_path
from mmvp.progress import ProgressBar


@report_input_errors()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Compute EV-CLIP's four domain shift measures.")
    parser.add_argument('sources', nargs='+', metavar='CONFIG|DIR', help='DIR has test/<Class>/*')
    parser.add_argument('--out', default='work_dirs/shift.png', help='output path of the plot')
    parser.add_argument('--overwrite', action='store_true', help='replace an existing plot')
    add_override_arguments(parser)
    args = parser.parse_args(argv)
    from matplotlib.backend_bases import FigureCanvasBase

    from mmvp.benchmarking.domain_shift import DomainShift, analyze_shift
    from mmvp.visualization.domain_shift_plot import plot_shifts

    suffixes = [f'.{name}' for name in FigureCanvasBase.get_supported_filetypes()]
    output_path = check_output_path(args.out, suffixes, args.overwrite)
    shifts = {}
    for source in map(Path, args.sources):
        overrides: dict[str, Any] = {'views': (1, 1)} | get_config_overrides(args)
        if source.is_dir():
            overrides['data_root'] = source
        config_path = get_config_path('zero_shot/folder') if source.is_dir() else source
        config = load_config(config_path, **overrides)
        name = Path(config.test_dataloader.dataset.data_root).resolve().name
        with redirect_stdout(sys.stderr):  # MMEngine logs to stdout.
            shifts[str(source) if name in shifts else name] = analyze_shift(config, ProgressBar())
    columns = ['Dataset', *(name.replace('_', ' ').capitalize() for name in DomainShift._fields)]
    rows = [[name, *(f'{x:.3f}' for x in s[:-1]), f'{s.top1:.1f}'] for name, s in shifts.items()]
    print(format_table(columns, rows))
    plot_shifts(shifts, output_path)
    print(f'Saved the plot to {output_path}', file=sys.stderr)
