"""Identifies video files and opens them without following references to other resources."""

import os
import stat
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from mmvp.video.errors import UnreadableError
from mmvp.video.frames import DECODER_LIMITS

# Elementary streams are unreadable, but count as videos so that a directory search reports them.
_ELEMENTARY_STREAM_SUFFIXES = {'.264', '.265', '.h264', '.h265', '.hevc', '.m2v', '.mjpeg'}
VIDEO_SUFFIXES = frozenset({
    '.3g2', '.3gp', '.3gpp', '.asf', '.avi', '.divx', '.dv', '.f4v', '.flv', '.gif', '.ivf', '.m2t',
    '.m2ts', '.m4v', '.mkv', '.mod', '.mov', '.mp4', '.mpeg', '.mpg', '.mts', '.mxf', '.nut',
    '.ogm', '.ogv', '.qt', '.rm', '.rmvb', '.tod', '.ts', '.vob', '.webm', '.wmv', '.y4m',
    *_ELEMENTARY_STREAM_SUFFIXES,
})  # fmt: skip
IMAGE_SUFFIXES = frozenset({'.bmp', '.jpeg', '.jpg', '.png', '.tif', '.tiff', '.webp'})
# Common sidecar files, and still images that use the MP4 container, are not probed.
_NON_VIDEO_SUFFIXES = {'.avif', '.cr3', '.csv', '.heic', '.heif', '.json', '.npy', '.txt', '.xml'}
_PROBE_BYTES = 2**16

# The allow-list omits playlists and scripts (hls, dash, concat), whose URLs FFmpeg would open.
_FORMATS = 'asf,avi,dhav,dv,flv,gif,ivf,matroska,mov,mpeg,mpegts,mxf,nut,ogg,rm,yuv4mpegpipe'


def is_video_file(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` has a video suffix, or is a supported container with a video stream."""
    suffix = Path(path).suffix.lower()
    if suffix in VIDEO_SUFFIXES | IMAGE_SUFFIXES | _NON_VIDEO_SUFFIXES:
        return suffix in VIDEO_SUFFIXES
    try:
        with open_container(Path(path), formatprobesize=str(_PROBE_BYTES)) as container:
            return any(not _is_cover_art(stream) for stream in container.streams.video)
    except (UnreadableError, OSError, av.FFmpegError):
        return False


def open_container(path: Path, **options: str) -> InputContainer:
    """Open a local regular file, with additional FFmpeg demuxer `options`."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableError('not a regular file')
    if status.st_size == 0:
        raise UnreadableError('the file is empty')
    options |= {'format_whitelist': _FORMATS, 'protocol_whitelist': 'file'}
    try:
        # The limits apply to the frames that FFmpeg decodes while probing.
        return av.open(f'file:{path.absolute()}', options=DECODER_LIMITS, container_options=options)
    except (av.InvalidDataError, av.ArgumentError, av.EOFError) as error:
        if path.suffix.lower() in _ELEMENTARY_STREAM_SUFFIXES:
            message = 'an elementary stream has no timestamps; convert it to MP4'
            raise UnreadableError(message) from error
        raise UnreadableError('not a video, or its header is damaged or missing') from error


def select_video_stream(container: InputContainer) -> av.VideoStream:
    """Return the first video stream that is not cover art."""
    for stream in container.streams.video:
        if not _is_cover_art(stream):
            if stream.codec_context is None:
                raise UnreadableError('no decoder for its video codec')
            stream.codec_context.options = dict(DECODER_LIMITS)
            return stream
    raise UnreadableError('no video stream')


def _is_cover_art(stream: av.VideoStream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)
