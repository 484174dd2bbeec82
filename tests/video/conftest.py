from functools import cache
from types import SimpleNamespace

import pytest

from mmvp.video.demuxer import Demuxer
from mmvp.video.frames import FrameConverter
from tests.video.video_specs import RARE_VIDEOS, VIDEOS


@pytest.fixture(scope='session')
def video(tmp_path_factory):
    """Return a function that maps a video name to its path, and encodes the video on first use."""
    directory = tmp_path_factory.mktemp('videos')
    return cache(lambda name: (VIDEOS | RARE_VIDEOS)[name].write(directory / name))


@pytest.fixture
def decode_log(monkeypatch):
    """Record the packet numbers of the decoded frames and of the frames converted to RGB."""
    log = SimpleNamespace(decoded=[], converted=[])
    decode, flush, convert = Demuxer.decode, Demuxer.flush, FrameConverter.convert

    def record_frames(frames):
        log.decoded += [frame.pts for frame in frames]
        return frames

    def record_conversion(self, frame):
        log.converted.append(frame.pts)
        return convert(self, frame)

    monkeypatch.setattr(Demuxer, 'decode', lambda *arguments: record_frames(decode(*arguments)))
    monkeypatch.setattr(Demuxer, 'flush', lambda self: record_frames(flush(self)))
    monkeypatch.setattr(FrameConverter, 'convert', record_conversion)
    return log
