"""Temporal detection accuracy of an 8-shot `scan` on test clips concatenated into one recording.

joined      all test clips concatenated: the fraction of the duration that is labelled correctly
background  5 classes as targets, 5 as training background and the rest as unseen background,
            in a recording that is 80% background
idle        test clips between noisy static frames, with and without static training background
"""

import argparse
import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cv2
import numpy as np

import mmvp
from mmvp.annotations.recordings import read_timeline
from mmvp.annotations.types import BACKGROUND, Clip
from mmvp.cli.commands import format_event_table
from mmvp.datasets.formats import read_class_directories
from mmvp.datasets.shots import draw_shots
from mmvp.video import VideoStream, write_video

FPS, SIZE, SHOTS = 25, (320, 240), 8
BACKGROUND_PER_EVENT = 4
NOISE_STD = 2  # The unit is 8-bit intensity levels.


class RecordingSegment(NamedTuple):
    frames: Iterable[np.ndarray]
    label: str | None


def read_frames(clip: Clip) -> Iterator[np.ndarray]:
    with VideoStream(clip.path) as stream:
        yield from (cv2.resize(frame, SIZE) for _, frame in stream.sample(1 / FPS))


def write_recording(
    segments: Iterable[RecordingSegment], video: Path
) -> list[tuple[float, float, str]]:
    """Write the recording, and its annotation table with the suffix `.csv`."""
    rows = []

    def generate_frames() -> Iterator[np.ndarray]:
        frame_count = 0
        for segment in segments:
            start_index = frame_count
            for frame in segment.frames:
                frame_count += 1
                yield frame
            if segment.label is not None:
                rows.append((start_index / FPS, frame_count / FPS, segment.label))

    write_video(video, generate_frames(), FPS)
    with video.with_suffix('.csv').open('w', newline='', encoding='utf-8') as file:
        csv.writer(file).writerows((video.name, *row) for row in rows)
    return rows


class Experiment:
    def __init__(self, directory: Path, work_dir: Path, seed: int, fast: bool) -> None:
        self.work_dir, self.fast, self.rng = work_dir, fast, np.random.default_rng(seed)
        train_annotations, test_annotations = (
            read_class_directories(directory / name) for name in ('train', 'test')
        )
        self.classes = train_annotations.classes
        self.train = draw_shots(train_annotations, SHOTS, seed)
        self.test = self.shuffle_items(
            test_annotations.with_classes(train_annotations.classes).clips
        )
        self.video = work_dir / 'test.mp4'

    def shuffle_items(self, items: Sequence[Any]) -> list[Any]:
        return [items[index] for index in self.rng.permutation(len(items)).tolist()]

    def link_training_clips(self, names: dict[int, str]) -> Path:
        """Return a directory of symlinks to the training clips; `names` maps labels to classes."""
        for clip in self.train:
            if clip.label in names:
                link_path = self.work_dir / 'clips' / names[clip.label] / clip.path.name
                link_path.parent.mkdir(parents=True, exist_ok=True)
                link_path.symlink_to(clip.path.resolve())
        return self.work_dir / 'clips'

    def fit(self, *sources: Path) -> Any:
        mmvp.fit(sources, self.work_dir / 'model', overwrite=True, preset='small')
        return mmvp.load(self.work_dir / 'model', fast=self.fast)

    def print_events(self, scenario_name: str, model: Any) -> None:
        events = model.evaluate(self.video.with_suffix('.csv')).events
        print(
            f'{scenario_name}, {60 * events.hours:.0f} minutes\n{format_event_table(events)}',
            flush=True,
        )

    def run_joined(self) -> None:
        rows = write_recording(
            (RecordingSegment(read_frames(clip), self.classes[clip.label]) for clip in self.test),
            self.video,
        )
        segments = self.fit(self.link_training_clips(dict(enumerate(self.classes)))).scan(
            self.video
        )
        correct_seconds = sum(
            max(min(end, predicted_segment.end) - max(start, predicted_segment.start), 0)
            for start, end, label in rows
            for predicted_segment in segments
            if predicted_segment.label == label
        )
        print(f'{correct_seconds / rows[-1][1]:.1%} of {rows[-1][1]:.0f} s labelled correctly')

    def run_background(self) -> None:
        labels = self.shuffle_items(range(len(self.classes)))
        targets = {label: self.classes[label] for label in labels[:5]}
        background_clips = [clip for clip in self.test if clip.label not in targets]
        events = [clip for clip in self.test if clip.label in targets]
        cumulative_seconds = np.cumsum([read_timeline(clip.path).duration for clip in events])
        background_seconds = sum(read_timeline(clip.path).duration for clip in background_clips)
        events = events[
            : np.searchsorted(cumulative_seconds, background_seconds / BACKGROUND_PER_EVENT)
        ]
        segments = []
        for event, clip_indices in zip(
            events, np.array_split(range(len(background_clips)), len(events)), strict=True
        ):
            segments += [
                RecordingSegment(read_frames(background_clips[clip_index]), None)
                for clip_index in clip_indices
            ]
            segments.append(RecordingSegment(read_frames(event), targets[event.label]))
        write_recording(segments, self.video)
        model = self.fit(
            self.link_training_clips(targets | dict.fromkeys(labels[5:10], BACKGROUND))
        )
        self.print_events(f'Unseen: {", ".join(self.classes[n] for n in labels[10:])}', model)

    def run_idle(self) -> None:
        write_recording(self._pad_with_static_frames(self.test), self.video)
        clips = self.link_training_clips(dict(enumerate(self.classes)))
        self.print_events('No training background', self.fit(clips))
        (clips / BACKGROUND).mkdir()
        for index, clip in enumerate(self.train[::2]):
            frames = list(read_frames(clip))
            static_frames = self._generate_static_frames(frames[0], len(frames))
            write_video(clips / BACKGROUND / f'{index}.mp4', static_frames, FPS)
        self.print_events('Stills of the training clips as background', self.fit(clips))

    def _pad_with_static_frames(self, clips: Sequence[Clip]) -> Iterator[RecordingSegment]:
        for clip in clips:
            frames = list(read_frames(clip))
            frame_count = len(frames) * BACKGROUND_PER_EVENT // 2
            yield RecordingSegment(self._generate_static_frames(frames[0], frame_count), None)
            yield RecordingSegment(frames, self.classes[clip.label])
            yield RecordingSegment(self._generate_static_frames(frames[-1], frame_count), None)

    def _generate_static_frames(self, frame: np.ndarray, frame_count: int) -> Iterator[np.ndarray]:
        for _ in range(frame_count):
            noise = NOISE_STD * self.rng.standard_normal((*frame.shape[:2], 1), np.float32)
            yield (frame + noise).round().clip(0, 255).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument('scenario', choices=('joined', 'background', 'idle'))
    parser.add_argument('directory', type=Path, help='contains train/ and test/')
    parser.add_argument(
        '--seed', type=int, default=0, help='determines the classes, shots and order'
    )
    parser.add_argument('--fast', action='store_true')
    args = parser.parse_args()
    with TemporaryDirectory() as work_dir:
        getattr(
            Experiment(args.directory, Path(work_dir), args.seed, args.fast), f'run_{args.scenario}'
        )()


if __name__ == '__main__':
    main()
