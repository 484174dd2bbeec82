"""The command lines of tools/train.py and tools/test.py, supersets of MMAction2's."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config, DictAction

from mmvp.cli.common import (
    add_backbone_argument,
    parse_positive_int,
    parse_seed,
    report_input_errors,
)
from mmvp.engine.config import disable_validation, load_config
from mmvp.errors import InputError
from mmvp.extras import require
from mmvp.file_utils import check_output_path
from mmvp.progress import ProgressBar

TENSORBOARD_BACKEND = 'TensorboardVisBackend'
DUMP_SUFFIXES = ('.pkl', '.pickle')
OVERRIDES = ('data_root', 'backbone', 'shots', 'shot_list', 'split', 'frames', 'views', 'seed')


def add_override_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that map to arguments of `load_config`."""
    parser.add_argument('--data-root', metavar='DIR', help='dataset root directory')
    add_backbone_argument(parser)
    parser.add_argument(
        '--shots', type=parse_positive_int, metavar='K', help='training clips per class'
    )
    parser.add_argument('--shot-list', metavar='FILE', help='list of the training clips')
    parser.add_argument('--split', type=parse_positive_int, help='official split of the dataset')
    parser.add_argument('--frames', type=parse_positive_int, metavar='T', help='frames per clip')
    parser.add_argument(
        '--views', type=_parse_views, metavar='CLIPSxCROPS', help='test views, such as 4x3'
    )
    parser.add_argument(
        '--cfg-options', nargs='+', action=DictAction, metavar='KEY=VALUE', help='set config keys'
    )


def get_config_overrides(args: argparse.Namespace) -> dict[str, Any]:
    values = {name: getattr(args, name, None) for name in OVERRIDES} | {'options': args.cfg_options}
    return {name: value for name, value in values.items() if value is not None}


def _parse_views(text: str) -> tuple[int, int]:
    clips, _, crops = text.lower().partition('x')
    if not crops:
        raise argparse.ArgumentTypeError(f'{text!r} is not CLIPSxCROPS, such as 4x3')
    return parse_positive_int(clips), parse_positive_int(crops)


def _build_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument('config')
    parser.add_argument('--work-dir', help='directory for logs and checkpoints')
    parser.add_argument(
        '--seed', type=parse_seed, help='seed of the shots, batches and initial weights'
    )
    parser.add_argument('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    parser.add_argument('--local_rank', '--local-rank', type=int, default=0, help=argparse.SUPPRESS)
    parser.add_argument('--tensorboard', action='store_true', help='also log to TensorBoard')
    add_override_arguments(parser)
    return parser


def _load_config(args: argparse.Namespace) -> Config:
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    config = load_config(args.config, **get_config_overrides(args))
    config.launcher = args.launcher
    if args.work_dir is not None:
        config.work_dir = args.work_dir
    if args.tensorboard:
        require('tensorboard', 'tensorboard')
        backends = config.visualizer.vis_backends  # A saved config may already include it.
        if all(backend['type'] != TENSORBOARD_BACKEND for backend in backends):
            config.visualizer.vis_backends = [*backends, dict(type=TENSORBOARD_BACKEND)]
    return config


@report_input_errors()
def train_main(argv: Sequence[str] | None = None) -> None:
    parser = _build_parser('Train a recognizer.')
    parser.add_argument(
        '--resume', nargs='?', const='auto', metavar='CHECKPOINT', help='default: the latest'
    )
    parser.add_argument('--amp', action='store_true', help='mixed precision; the default on a GPU')
    parser.add_argument('--no-validate', action='store_true', help='skip the final validation')
    parser.add_argument(
        '--auto-scale-lr', action='store_true', help='scale the learning rate by batch size'
    )
    parser.add_argument(
        '--diff-rank-seed', action='store_true', help='seed each rank differently, except batches'
    )
    parser.add_argument('--deterministic', action='store_true', help='deterministic GPU kernels')
    args = parser.parse_args(argv)
    from mmvp.engine.runner import train_model

    config = _load_config(args)
    if args.resume is not None:
        config.resume, config.load_from = True, None if args.resume == 'auto' else args.resume
    if args.no_validate:
        config = disable_validation(config)
    if args.amp:
        config.model.amp = True
    for flag in ('deterministic', 'diff_rank_seed'):
        if getattr(args, flag):
            config.randomness[flag] = True
    if args.auto_scale_lr:
        if 'auto_scale_lr' not in config:
            raise InputError(
                '--auto-scale-lr requires `auto_scale_lr.base_batch_size` in the config'
            )
        config.auto_scale_lr.enable = True
    train_model(config, ProgressBar())


def _check_test_outputs(args: argparse.Namespace) -> None:
    if args.dump is not None:
        if not args.dump.endswith(DUMP_SUFFIXES):  # `DumpResults` is case-sensitive.
            raise InputError(f'--dump must be a .pkl or .pickle file, not {args.dump}')
        args.dump = str(check_output_path(args.dump, DUMP_SUFFIXES, args.overwrite))
    if args.show_dir is not None:
        # `ClipVisualizationHook` names its files by the clip index, padded to five digits.
        for path in sorted(Path(args.show_dir).glob(f'{"[0-9]" * 5}*_*.png')):
            check_output_path(path, ['.png'], args.overwrite)


@report_input_errors()
def test_main(argv: Sequence[str] | None = None) -> None:
    parser = _build_parser('Test a recognizer.')
    parser.add_argument('checkpoint', nargs='?', help='optional for zero-shot configs')
    parser.add_argument('--dump', metavar='FILE.pkl', help='save the predictions')
    parser.add_argument('--show-dir', metavar='DIR', help='save clips with their predictions')
    parser.add_argument('--show', action='store_true', help='show them in a window')
    parser.add_argument(
        '--interval', type=parse_positive_int, default=1, help='show every nth clip'
    )
    parser.add_argument('--wait-time', type=float, default=2, help='seconds to show each clip')
    parser.add_argument('--overwrite', action='store_true', help='replace existing output files')
    args = parser.parse_intermixed_args(argv)
    _check_test_outputs(args)
    from mmvp.engine.runner import evaluate_model

    config = _load_config(args)
    if args.dump is not None:
        metrics = config.test_evaluator
        metrics = list(metrics) if isinstance(metrics, list | tuple) else [metrics]
        config.test_evaluator = [*metrics, dict(type='DumpResults', out_file_path=args.dump)]
    if args.show or args.show_dir is not None:
        config.default_hooks.visualization = dict(
            type='ClipVisualizationHook',
            show=args.show,
            out_dir=args.show_dir,
            interval=args.interval,
            wait_time=args.wait_time,
        )
    evaluate_model(config, args.checkpoint, ProgressBar())
