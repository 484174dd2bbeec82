"""Transforms that open a frame source and decode the sampled frames."""

from mmvp.transforms.base import FixedTransform, Results
from mmvp.video import VideoReader


class VideoReaderInit(FixedTransform):
    """Opens `filename` from `start` to `end` seconds, unless `video_reader` is already set."""

    def transform(self, results: Results) -> Results:
        reader = results.get('video_reader') or VideoReader(
            results['filename'], results.get('start'), results.get('end')
        )
        results.update(video_reader=reader, total_frames=len(reader), avg_fps=reader.fps)
        return results


class VideoReaderDecode(FixedTransform):
    """Decodes the sampled frames of all views in one pass, and closes the reader.

    Larger frames are downscaled to `short_side` as they are decoded, to bound memory.
    """

    def __init__(self, short_side: int | None = None) -> None:
        self.short_side = short_side

    def transform(self, results: Results) -> Results:
        indices = results['frame_inds'].ravel() - results['start_index']
        with results.pop('video_reader') as reader:
            frames = list(reader.read(indices, self.short_side))
        shape = frames[0].shape[:2]
        results.update(imgs=frames, original_shape=shape, img_shape=shape)
        return results
