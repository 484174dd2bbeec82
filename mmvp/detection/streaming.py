"""Features of sliding windows, through the same spec and backend as a clip's."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import batched, repeat, takewhile

import numpy as np

from mmvp.detection.windows import Block, Window, WindowLayout, slide_windows, split_blocks
from mmvp.features.extraction import FeaturePipeline
from mmvp.motion import (
    Flow,
    describe_flow,
    join_flows,
    measure_flow,
    measure_motion_energy,
    resize_for_flow,
)
from mmvp.transforms.exposure import compute_exposure_table, correct_exposure
from mmvp.transforms.spec import NamedArrays, PreprocessingSpec
from mmvp.video.array import ArrayReader

type WindowFeatures = Generator[tuple[Window, NamedArrays], None, None]


def extract_window_features(
    frames: Iterable[np.ndarray], layout: WindowLayout, pipeline: FeaturePipeline
) -> WindowFeatures:
    """Yield each window of the ticks' `frames`, with its features as a batch of one."""
    extract = _extract_shared if pipeline.backend.is_framewise else _extract_as_clips
    return extract(split_blocks(frames, layout), layout, pipeline)


def _extract_as_clips(
    blocks: Iterable[Block], layout: WindowLayout, pipeline: FeaturePipeline
) -> WindowFeatures:
    def prepare_window(window: Window) -> NamedArrays:
        reader = ArrayReader(_join_motion_frames(window.motion) or window.views)
        inputs = pipeline.spec.prepare_clip({'video_reader': reader})
        return {name: views[[len(views) // 2]] for name, views in inputs.items()}

    window_inputs = ((window, prepare_window(window)) for window in slide_windows(blocks, layout))
    for window, inputs in _prefetch(window_inputs):
        yield window, pipeline.backend.extract_features(inputs)


def _extract_shared(
    blocks: Iterable[Block], layout: WindowLayout, pipeline: FeaturePipeline
) -> WindowFeatures:
    """Process each non-overlapping chunk as a clip, and assemble all windows from the results."""

    def encode_blocks() -> Generator[Block, None, None]:
        chunks = (_prepare_chunk(c, pipeline.spec) for c in batched(blocks, layout.block_count))
        for chunk in _prefetch(chunks):
            # An exported graph takes exactly `block_count` frames.
            padded_chunk = chunk + chunk[-1:] * (layout.block_count - len(chunk))
            frames = np.stack([block.view for block in padded_chunk])
            embeddings = pipeline.backend.extract_features({'frames': frames[None]})['frames'][0]
            yield from (Block(e, b.motion) for e, b in zip(embeddings, chunk, strict=False))

    # A traceback would keep the generator, and its decoding thread, alive after the stream closes.
    with closing(encode_blocks()) as encoded_blocks:
        for window in slide_windows(encoded_blocks, layout):
            features = {'frames': np.stack(window.views)[None]}
            if window.motion:
                flow = join_flows(window.motion)
                # Take the minimum, because motion in only one half is an adjacent action's.
                halves = np.array_split(flow.foreground, min(len(flow.foreground), 2))
                energy = min(map(measure_motion_energy, halves))
                features |= {'motion': describe_flow(flow)[None], 'activity': np.array([[energy]])}
            yield window, features


def _prepare_chunk(blocks: Sequence[Block], spec: PreprocessingSpec) -> list[Block]:
    views = spec.prepare_frames([block.view for block in blocks])
    if not blocks[0].motion:
        return [Block(view, {}) for view in views]
    resized_motion = [
        {k: list(resize_for_flow(f)) for k, f in block.motion.items()} for block in blocks
    ]
    exposure_table = compute_exposure_table(
        _join_motion_frames([motion[0] for motion in resized_motion])
    )

    def measure_block_flow(frames: list[np.ndarray]) -> Flow:
        return measure_flow(
            correct_exposure(frames if len(frames) > 1 else frames * 2, exposure_table)
        )

    flows = (
        {level: measure_block_flow(frames) for level, frames in motion.items()}
        for motion in resized_motion
    )
    return list(map(Block, views, flows))


def _join_motion_frames(parts: Sequence[list[np.ndarray]]) -> list[np.ndarray]:
    """Concatenate lists of frames, where consecutive lists share their boundary frame."""
    return [frame for index, part in enumerate(parts) for frame in part[bool(index) :]]


def _prefetch[T](items: Iterator[T]) -> Iterator[T]:
    """Advance `items` in a thread, so that decoding overlaps with the backend."""
    with ThreadPoolExecutor(1) as executor:
        results = executor.map(next, repeat(items), repeat(None), buffersize=1)
        yield from takewhile(lambda item: item is not None, results)
