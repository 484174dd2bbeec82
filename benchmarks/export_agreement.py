"""Compares the scores of an ONNX export, run without torch, with those of its model directory."""

import argparse
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import mmvp
from mmvp.annotations.formats.folder import find_videos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('model')
    parser.add_argument('directory', type=Path)
    parser.add_argument('--command', default='mmvp', help='mmvp executable of another environment')
    parser.add_argument('--clips', type=int, default=6)
    parser.add_argument('--fast', action='store_true')
    args = parser.parse_args()
    videos = find_videos(args.directory)
    videos = videos[:: max(len(videos) // args.clips, 1)][: args.clips]
    model = mmvp.load(args.model, 'cpu', fast=args.fast)
    with TemporaryDirectory() as directory:
        onnx_path = Path(directory, 'model.onnx')
        model.export(onnx_path)
        megabytes = onnx_path.stat().st_size / 1e6
        output = subprocess.check_output(
            [args.command, 'predict', *videos, '--model', onnx_path, '--json']
        )
    differences = [
        abs(json.loads(line)['scores'][name] - score)
        for line, expected in zip(output.splitlines(), model.predict_many(videos), strict=True)
        for name, score in expected.scores.items()
    ]
    print(f'{megabytes:.0f} MB; {len(videos)} clips; maximum difference {max(differences):.1g}')


if __name__ == '__main__':
    main()
