"""The `mmvp` command's arguments."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from mmvp import PRESETS, RECIPES, __version__
from mmvp.cli import commands
from mmvp.cli.common import (
    add_backbone_argument,
    parse_positive_int,
    parse_seed,
    report_input_errors,
)

SHARED_ARGUMENTS: dict[str, dict[str, Any]] = {
    'directory': dict(
        nargs='+',
        metavar='DIR|CSV',
        help='a directory with a subdirectory of clips for each class, or with train/ and test/ '
        'of that form; or an annotation table of video, start, end, label',
    ),
    '--fully-annotated': dict(
        action='store_true',
        help='the table lists every action in its recordings, so all other time is background',
    ),
    '--threshold': dict(type=float, help="a segment's minimum score, in 0 to 1 (default: 0.5)"),
    '--min-duration': dict(
        type=float, metavar='SECONDS', help="default: about a third of the class's median duration"
    ),
    '--device': dict(help='such as cpu or cuda:1 (default: a GPU if available)'),
    '--trust': dict(action='store_true', help='allow custom components and weights in the model'),
    '--fast': dict(action='store_true', help='enable quantization and token merging'),
    '--json': dict(action='store_true', help='print JSON'),
    '--overwrite': dict(action='store_true', help='replace the output if it exists'),
}
INFERENCE = '--device --trust --fast --json'
DETECTION = f'--threshold --min-duration --overwrite {INFERENCE}'
GC_THRESHOLD = 1_000_000


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser('mmvp', description='Few-shot video action recognition.')
    parser.add_argument('--version', action='version', version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar='COMMAND')

    def add_command(run: Callable, summary: str, shared_names: str = '') -> argparse.ArgumentParser:
        name = run.__name__.removeprefix('run_')
        command = subparsers.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=run)
        for argument in shared_names.split():
            command.add_argument(argument, **SHARED_ARGUMENTS[argument])
        return command

    shared_names = 'directory --fully-annotated --overwrite --device'
    fit = add_command(commands.run_fit, 'fit a classifier on clips or time spans', shared_names)
    fit.add_argument('--out', required=True, metavar='MODEL', help='the model directory to write')
    fit.add_argument('--recipe', default='auto', help=f'{", ".join(RECIPES)}, or a .py config')
    fit.add_argument('--preset', choices=PRESETS, help='default: base, or small for a table')
    fit.add_argument('--shots', type=parse_positive_int, metavar='K', help='sample K clips a class')
    fit.add_argument('--seed', type=parse_seed, default=0, help='the seed of that sample')
    fit.add_argument('--compare', metavar='MODEL', help='report per-class changes against it')

    evaluate = add_command(commands.run_eval, 'measure accuracy', f'directory {DETECTION}')
    evaluate.add_argument('--model', help='default: zero-shot CLIP with the class names')
    evaluate.add_argument('--report', metavar='FILE.html', help='also write an HTML report')

    predict = add_command(commands.run_predict, 'classify videos', INFERENCE)
    predict.add_argument('videos', nargs='+', metavar='VIDEO', help='a file or a directory')
    source = predict.add_mutually_exclusive_group(required=True)
    source.add_argument('--model')
    source.add_argument('--labels', metavar='"A,B,C"', help='free-text labels, for zero-shot')

    scan = add_command(commands.run_scan, 'detect actions in a long recording', DETECTION)
    scan.add_argument('--out', metavar='FILE', help='also write .csv, .vtt, .json or .jsonl')

    shared_names = '--overwrite --device --trust'
    show = add_command(commands.run_show, "visualise a model's input and prediction", shared_names)
    show.add_argument('--out', required=True, metavar='FILE', help='a .png or .mp4 file')
    show.set_defaults(fast=False)

    export = add_command(commands.run_export, 'write one ONNX file', '--overwrite --trust --fast')
    export.add_argument('--out', required=True, metavar='FILE.onnx')
    export.set_defaults(device='cpu')

    add_command(commands.run_check, 'count and validate clips', 'directory --fully-annotated')
    download = add_command(commands.run_download, 'cache the frozen weights', '--trust')
    download.add_argument('source', metavar='CONFIG|MODEL')
    scaffold = add_command(commands.run_scaffold, 'copy the configs and tools into a directory')
    scaffold.add_argument('directory', metavar='DIR')

    for command in (scan, show):
        command.add_argument('video', metavar='VIDEO')
    for command in (scan, show, export):
        command.add_argument('--model', required=True)
    for command in (fit, evaluate, predict, download):
        add_backbone_argument(command)
    return parser


@report_input_errors()
def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a label's characters.
        sys.stdout.reconfigure(errors='backslashreplace')
    args = build_parser().parse_args(argv)
    args.run(args)


def run_console_script() -> None:
    """Run `main` as a whole process, with less garbage collection.

    Imports allocate a million long-lived objects. Traversing them in each collection, and freeing
    them at exit, takes longer than a prediction.
    """
    has_succeeded = False

    @atexit.register  # Registered first, so that it runs after the libraries' exit handlers.
    def skip_finalization() -> None:
        if has_succeeded:
            sys.stdout.flush()
            os._exit(0)

    gc.set_threshold(GC_THRESHOLD)
    main()
    has_succeeded = True
