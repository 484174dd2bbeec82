"""Converts I/O and FFmpeg errors to a one-line `VideoError` with the path."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import av

from mmvp.errors import VideoError


class UnreadableError(Exception):
    """The cause of a failure, without the path, which `wrap_video_errors` adds."""


@contextmanager
def wrap_video_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise VideoError(f'{path}: {error}') from error
    except OSError as error:
        raise VideoError(f'{path}: {error.strerror}') from error
    except av.FFmpegError as error:
        raise VideoError(f'{path}: damaged video ({error.strerror})') from error
