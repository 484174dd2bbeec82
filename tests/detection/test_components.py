import csv

import numpy as np
import pytest

from mmvp.detection.decoding import Segment, TimeStep, decode_segments
from mmvp.detection.detector import Detector
from mmvp.detection.metrics import score_events
from mmvp.detection.windows import WindowLayout, select_scale_levels, slide_windows, split_blocks
from mmvp.detection.writers import format_csv, format_webvtt

SCORES = {'a': (0.9, 0), 'b': (0, 0.9), '~': (0.3, 0), '.': (0.1, 0.1)}


def decode_letters(letters, threshold=0.5, min_duration=None):
    """Decode one letter of `SCORES` per second; both classes have windows of 6 s."""
    scores = (TimeStep(n, n + 1, np.array(SCORES[letter])) for n, letter in enumerate(letters))
    detections = decode_segments(scores, 'ab', np.array([6, 6]), threshold, min_duration)
    return [(s.start, s.end, s.label) for s in detections]


def test_short_gaps_and_short_runs_do_not_split_a_segment():
    assert decode_letters('.aaa..aaabaaa....bbb') == [(1, 13, 'a'), (17, 20, 'b')]
    assert decode_letters('aaa...aaa') == [(0, 3, 'a'), (6, 9, 'a')]


def test_low_scores_extend_but_do_not_create_a_segment():
    assert decode_letters('~aaa~....~~~~~~') == [(0, 5, 'a')]
    assert decode_letters('~~~~~~', threshold=0.25) == [(0, 6, 'a')]


def test_min_duration_overrides_default_in_both_directions():
    assert decode_letters('a....aaaa') == [(5, 9, 'a')]
    assert decode_letters('a....aaaa', min_duration=1) == [(0, 1, 'a'), (5, 9, 'a')]
    assert decode_letters('a....aaaa', min_duration=5) == []


def test_scale_levels_match_class_durations():
    duration, levels = select_scale_levels(np.array([1.4, 3, 3.4, 2.8, 13]))
    assert (duration * 2.0**levels).tolist() == [1.5, 3, 3, 3, 12]


def test_window_times_are_centred_at_every_level():
    layout = WindowLayout(duration=4, levels=[0, 1], block_count=4, flow_steps=0, stride=1)
    blocks = split_blocks(range(11), layout)
    windows = [(w.level, w.end_time, w.views) for w in slide_windows(blocks, layout)]
    assert windows[:2] == [(0, 2.5, [0, 1, 2, 3]), (0, 3.5, [1, 2, 3, 4])]
    assert [w for w in windows if w[0] == 1] == [
        (1, 5, [1, 3, 5, 7]),
        (1, 7, [3, 5, 7, 9]),
        (1, np.inf, [4, 6, 8, 10]),
    ]


def test_gate_rejects_dissimilar_appearance_and_low_motion_energy():
    rng = np.random.default_rng(0)
    centres, labels = np.eye(32)[:3], np.arange(16) % 2
    frames = centres[labels][:, None] + rng.normal(0, 0.05, (16, 1, 32))
    detector = Detector.fit(frames, np.where(labels, 1, 5), np.ones(16), labels, np.eye(32)[-2:])
    assert detector.compute_gate(centres[:1], 4).round(1).tolist() == [1, 0]
    assert detector.compute_gate(centres[2:], 4).round(1).tolist() == [0, 0]
    assert detector.compute_gate(centres[:1], 1).round(1).tolist() == [0, 0]
    assert detector.compute_gate(centres[1:2], 1).round(1).tolist() == [0, 1]  # Class 1 is static.


def test_event_is_matched_once_and_only_by_its_class():
    targets = [Segment(0, 10, 'a', 1), Segment(20, 30, 'a', 1), Segment(40, 50, 'b', 1)]
    detections = [Segment(0, 5, 'a', 0.9), Segment(5, 10, 'a', 0.8), Segment(20, 22.9, 'a', 0.9)]
    detections += [Segment(20, 30, 'b', 0.9), Segment(40, 43, 'b', 0.6)]
    result = score_events([(targets, detections)], 'abc', seconds=1800)
    assert [tuple(vars(scores).values()) for scores in result.by_class.values()] == [
        (2, 1, 2, 50, pytest.approx(100 / 3), 4),
        (1, 1, 1, 100, 50, 2),
        (0, 0, 0, None, None, 0),
    ]
    assert (result.overall.precision, result.overall.false_alarms_per_hour) == (40, 6)


def test_writers_escape_class_names():
    labels = ['=1+1', 'a, "b"\nc', '<b> --> &']
    segments = [Segment(3599.9996, 3661.5, label, 0.5) for label in labels]
    rows = list(csv.DictReader(format_csv(segments).splitlines(keepends=True)))
    assert [row['label'] for row in rows] == ["'=1+1", *labels[1:]]
    cues = format_webvtt(segments).rstrip().split('\n\n')
    assert cues[2:] == [
        '01:00:00.000 --> 01:01:01.500\na, "b" c',
        '01:00:00.000 --> 01:01:01.500\n&lt;b&gt; --&gt; &amp;',
    ]
