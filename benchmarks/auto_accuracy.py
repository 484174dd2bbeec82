"""Top-1 of the `small` preset over K-shot samples, through the API of `mmvp fit` and `mmvp eval`.

Usage: python benchmarks/auto_accuracy.py DIR [--shots 1 2 4 8] [--draws 5] [--swap]
"""

import argparse
from pathlib import Path
from statistics import fmean, pstdev

import mmvp
from mmvp.cli.common import format_table
from mmvp.datasets.formats import read_class_directories


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', type=Path, help='contains train/ and test/')
    parser.add_argument('--shots', type=int, nargs='+', default=[1, 2, 4, 8])
    parser.add_argument('--draws', type=int, default=5)
    parser.add_argument('--backbone')
    parser.add_argument('--swap', action='store_true', help='fit on test/ and test on train/')
    args = parser.parse_args()
    train_directory, test_directory = (
        args.directory / name for name in ('train', 'test')[:: -1 if args.swap else 1]
    )

    zero_shot_result = mmvp.zero_shot(
        read_class_directories(test_directory).classes, args.backbone
    ).evaluate(test_directory)
    rows = [['0', f'{zero_shot_result.top1:.1f}', '', '']]
    for shots in args.shots:
        accuracies, estimate_errors = [], []
        for seed in range(args.draws):
            model = mmvp.fit(
                train_directory, backbone=args.backbone, shots=shots, seed=seed, preset='small'
            )
            accuracies.append(model.evaluate(test_directory).top1)
            if (estimate := model.report['expected_top1']) is not None:
                estimate_errors.append(abs(estimate - accuracies[-1]))
        top1 = f'{fmean(accuracies):.1f} ± {pstdev(accuracies):.1f}'
        rows.append(
            [
                str(shots),
                top1,
                str(len(estimate_errors)),
                f'{max(estimate_errors):.1f}' if estimate_errors else '',
            ]
        )
    print(format_table(['Shots', 'Top-1', 'Runs with an estimate', 'Maximum error'], rows))


if __name__ == '__main__':
    main()
