"""The `mmvp` subcommands. Only results go to standard output."""

import csv
import json
import sys
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, TextIO

import mmvp
from mmvp.apis.loading import is_onnx_file
from mmvp.cli.common import format_table
from mmvp.errors import InputError
from mmvp.progress import ProgressBar

if TYPE_CHECKING:
    from mmvp.apis.classifier import Classifier
    from mmvp.detection.metrics import EventEvaluation

PRINTED_ALTERNATIVES = 2


def run_fit(args: Namespace) -> None:
    options = {name: value for name, value in vars(args).items() if name != 'run'}
    model = mmvp.fit(**options, progress=ProgressBar())
    print(f'Saved {args.out}: {len(model.classes)} classes from {model.report["clips"]} clips.')
    print(model.report['summary'])
    if recalls := model.report.get('held_out_top1'):
        counts = model.report['clips_by_class']
        rows = [[c, str(counts[c]), f'{recalls[c]:.0f}%' if c in recalls else '-'] for c in counts]
        print(f'\n{format_table(["Class", "Clips", "Cross-validated recall"], rows)}')
    if changes := model.report.get('changes'):
        rows = [
            [
                name,
                *('-' if count is None else str(count) for count in change['clips']),
                *('-' if top1 is None else f'{top1:.0f}%' for top1 in change['held_out_top1']),
            ]
            for name, change in changes.items()
        ]
        columns = ['Class', 'Clips before', 'Now', 'Held-out top-1 before', 'Now']
        print(f'\n{format_table(columns, rows)}')


def run_eval(args: Namespace) -> None:
    from mmvp.datasets.sources import read_sources

    model = _load_or_build_model(args, lambda: read_sources(args.directory, 'test').classes)
    result = model.evaluate(
        args.directory,
        args.report,
        args.threshold,
        args.min_duration,
        args.overwrite,
        ProgressBar(),
    )
    if args.json:
        print(json.dumps({k: v for k, v in asdict(result).items() if v is not None}))
        return
    print(f'top-1 {result.top1:.1f}%, top-5 {result.top5:.1f}%, {result.clips} clips')
    if result.rejection_rate is not None:
        print(f'{result.rejection_rate:.1f}% of the clips are rejected as unlike every class.')
    if result.events is not None:
        print(f'\n{format_event_table(result.events)}')


def format_event_table(result: 'EventEvaluation') -> str:
    from mmvp.detection.metrics import COLUMN_NAMES

    rows = [*result.by_class.items(), ('(all)', result.overall)]
    return format_table(COLUMN_NAMES, [[name, *scores.format_cells()] for name, scores in rows])


def run_predict(args: Namespace) -> None:
    def parse_labels() -> list[str]:
        (row,) = csv.reader([args.labels], skipinitialspace=True)  # A quoted label may hold commas.
        return [label.strip() for label in row if label.strip()]

    model, has_failed = _load_or_build_model(args, parse_labels, allow_onnx=True), False
    for result in model.predict_many(args.videos, ProgressBar()):
        if isinstance(result, InputError):
            has_failed = True
            _print_line(f'error: {result}', sys.stderr)
        elif args.json:
            _print_line(json.dumps(asdict(result)))
        else:
            labels = [f'{name} {score:.0%}' for name, score in result.scores.items()]
            is_rejected = result.label != next(iter(result.scores))
            top_label, *alternatives = [result.label] * is_rejected + labels
            _print_line(
                f'{result.video}: {top_label} ({", ".join(alternatives[:PRINTED_ALTERNATIVES])})'
            )
    if has_failed:
        sys.exit(1)


def run_scan(args: Namespace) -> None:
    from mmvp.detection.writers import collect_segments, format_json_lines, format_text

    with collect_segments(args.out, args.overwrite) as segments:
        model = _load_model(args, allow_onnx=True)
        options = args.threshold, args.min_duration, ProgressBar()
        for segment in model.find_segments(args.video, *options):
            segments.append(segment)
            _print_line((format_json_lines if args.json else format_text)([segment]).rstrip())
    if not segments:
        _print_line('No action was detected.', sys.stderr)


def run_show(args: Namespace) -> None:
    _load_model(args).show(args.video, args.out, args.overwrite)
    print(f'Saved {args.out}.')


def run_export(args: Namespace) -> None:
    result = _load_model(args).export(args.out, args.overwrite)
    print(f'Saved {args.out}. It differs from PyTorch by {result.difference:.1g} at most.\n')
    print(format_table(['Weights', 'Licence'], list(result.licences.items())))


def run_check(args: Namespace) -> None:
    from mmvp.apis.check import check_sources

    subsets, validation = check_sources(args.directory, args.fully_annotated, ProgressBar())
    counts = [Counter(clip.label for clip in subset.clips) for subset in subsets.values()]
    durations, rows = defaultdict(list), []
    for clip, duration in validation.durations.items():
        durations[clip.label].append(duration)
    for label, name in enumerate(next(iter(subsets.values())).classes):
        values = durations[label]
        statistics = [f'{reduce(values):.1f} s' if values else '' for reduce in (min, median, max)]
        rows.append([name, *(str(count[label]) for count in counts), *statistics])
    print(format_table(['Class', *map(str.title, subsets), 'Shortest', 'Median', 'Longest'], rows))
    validation.raise_errors()
    print('\nNo problems found.')


def run_download(args: Namespace) -> None:
    from mmvp.engine.config import load_config
    from mmvp.models.backend import build_recognizer

    # A config executes code, so only a .py file is read as one.
    if Path(args.source).suffix == '.py':
        recognizer = build_recognizer(load_config(args.source, backbone=args.backbone).model, 'cpu')
    elif is_onnx_file(Path(args.source)):
        raise InputError(f'{args.source} contains all its weights: there is nothing to download')
    else:
        recognizer = mmvp.load(args.source, 'cpu', args.trust).recognizer
    print('\n'.join(recognizer.describe_frozen_weights().values()))


def run_scaffold(args: Namespace) -> None:
    from mmvp.apis.scaffold import copy_scaffold

    paths = copy_scaffold(args.directory)
    directories = ' and '.join(str(Path(args.directory, name)) for name in ('configs', 'tools'))
    print(f'Added {len(paths)} files to {directories}. No existing file was changed.')


def _load_model(args: Namespace, allow_onnx: bool = False) -> 'Classifier':
    if not allow_onnx and is_onnx_file(Path(args.model).expanduser()):
        raise InputError(f'{args.model}: this command requires a model directory, not an ONNX file')
    return mmvp.load(args.model, args.device, args.trust, args.fast)


def _load_or_build_model(
    args: Namespace, get_labels: Callable[[], Sequence[str]], allow_onnx: bool = False
) -> 'Classifier':
    if args.model is None:
        return mmvp.zero_shot(get_labels(), args.backbone, args.device, args.fast)
    if args.backbone is not None:
        raise InputError('--backbone cannot be combined with --model, which fixes the backbone')
    return _load_model(args, allow_onnx)


def _print_line(line: str, file: TextIO | None = None) -> None:
    """Print unbuffered, after erasing any progress bar."""
    if sys.stderr.isatty():
        print('\r\033[K', end='', file=sys.stderr, flush=True)
    print(line, file=file, flush=True)
