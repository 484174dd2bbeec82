"""Tests of the streaming path with a stub backend."""

import threading
from itertools import repeat
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from mmvp.detection import windows
from mmvp.detection.scanner import Scanner
from mmvp.detection.streaming import extract_window_features
from mmvp.errors import InputError
from mmvp.features.extraction import FeaturePipeline
from mmvp.pipeline.portable import build_steps
from mmvp.transforms.base import FixedTransform
from mmvp.transforms.spec import PreprocessingSpec
from mmvp.video.array import ArrayReader

FRAME = np.zeros((16, 16, 3), np.uint8)
BACKEND = SimpleNamespace(is_framewise=True, extract_features=lambda inputs: inputs)


def test_interrupt_joins_decoding_thread(monkeypatch):
    pipeline = FeaturePipeline(build_steps([dict(type='VideoReaderDecode')]), BACKEND)
    layout = windows.WindowLayout(duration=1, levels=[0], block_count=4, flow_steps=0, stride=1)
    monkeypatch.setattr(windows, 'Window', Mock(side_effect=KeyboardInterrupt))
    threads_before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt) as exception_info:
        next(extract_window_features(repeat(FRAME), layout, pipeline))
    assert exception_info.tb is not None  # It references the frames of the generators.
    assert set(threading.enumerate()) <= threads_before


def test_pipeline_without_video_reader_decode_rejects_streams_and_arrays():
    spec = PreprocessingSpec([dict(type='DecordDecode')], lambda _: FixedTransform())
    with pytest.raises(InputError, match='scanning requires a pipeline with VideoReaderDecode'):
        Scanner(FeaturePipeline(spec, BACKEND), Mock())
    with pytest.raises(InputError, match='frames in memory require a pipeline with VideoReader'):
        spec.prepare_clip({'video_reader': ArrayReader([FRAME])})
