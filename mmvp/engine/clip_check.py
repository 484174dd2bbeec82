"""Opens the clips of a run, sharded across ranks."""

from collections.abc import Sequence

from mmengine.dist import all_gather_object, get_dist_info

from mmvp.annotations.fingerprint import compute_video_digest
from mmvp.annotations.types import Clip
from mmvp.errors import VideoError
from mmvp.progress import ProgressCallback, track_progress
from mmvp.video import VideoReader


def probe_clips(
    clips: Sequence[Clip], progress: ProgressCallback | None, compute_digests: bool = False
) -> tuple[dict[Clip, str], dict[Clip, str | None]]:
    """Return, on every rank, each unreadable clip's error and each other clip's digest or None.

    Recordings and frame directories are large, so `find_copies` hashes them only on demand.
    """
    rank, world_size = get_dist_info()
    shard, results = clips[rank::world_size], {}
    for clip in track_progress(shard, 'Checking', len(shard), progress):
        try:
            VideoReader(clip.path, clip.start, clip.end).close()
            should_hash = compute_digests and clip.start is None and clip.path.is_file()
            results[clip] = '', compute_video_digest(clip.path) if should_hash else None
        except VideoError as error:
            results[clip] = str(error), None
    results = {
        clip: result
        for rank_results in all_gather_object(results)
        for clip, result in rank_results.items()
    }
    errors = {clip: results[clip][0] for clip in clips if results[clip][0]}
    return errors, {clip: results[clip][1] for clip in clips if clip not in errors}
