"""Video decoding and encoding, independent of models."""

from mmvp.video.container import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_video_file
from mmvp.video.digest import compute_stream_digest
from mmvp.video.frames import downscale_frame
from mmvp.video.images import frame_files
from mmvp.video.reader import VideoReader, read_timeline
from mmvp.video.stream import VideoStream
from mmvp.video.timeline import Timeline
from mmvp.video.writer import write_video

__all__ = [
    'IMAGE_SUFFIXES', 'VIDEO_SUFFIXES', 'Timeline', 'VideoReader', 'VideoStream',
    'compute_stream_digest', 'downscale_frame', 'frame_files', 'is_video_file', 'read_timeline',
    'write_video',
]  # fmt: skip
