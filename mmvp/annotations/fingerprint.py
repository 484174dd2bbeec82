"""Digests that identify a video independently of its path."""

import hashlib
from functools import lru_cache
from pathlib import Path

from mmvp.video import compute_stream_digest, frame_files
from mmvp.video.errors import wrap_video_errors

_DIGEST_LENGTH = 32


def compute_content_digest(path: Path, start: float | None = None, end: float | None = None) -> str:
    """Hash the bytes of a video file or frame directory, together with the span's bounds."""
    digest = hashlib.sha256(repr((start, end)).encode())
    for file_path, version in read_file_versions(path):
        with wrap_video_errors(path):
            digest.update(_hash_bytes(file_path, version))
    return digest.hexdigest()[:_DIGEST_LENGTH]


def compute_video_digest(path: Path) -> str:
    """Return a digest that also survives remuxing. A frame directory has its content digest."""
    if path.is_dir():
        return compute_content_digest(path)
    return _hash_stream(*read_file_versions(path)[0])


def read_file_versions(path: Path) -> tuple[tuple[Path, tuple[int, ...]], ...]:
    """Return each file of a video with its (size, inode, mtime, ctime), for use as a cache key."""
    with wrap_video_errors(path):
        statuses = {file: file.stat() for file in (frame_files(path) if path.is_dir() else [path])}
    return tuple(
        (file.absolute(), (status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns))
        for file, status in statuses.items()
    )


# The cache ensures that a recording is read once for all its spans.
@lru_cache(maxsize=4096)
def _hash_bytes(path: Path, _version: tuple[int, ...]) -> bytes:
    with path.open('rb') as file:
        return hashlib.file_digest(file, 'sha256').digest()


@lru_cache(maxsize=4096)
def _hash_stream(path: Path, _version: tuple[int, ...]) -> str:
    return compute_stream_digest(path)[:_DIGEST_LENGTH]
