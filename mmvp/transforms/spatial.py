"""Transforms that resize and crop frames."""

import math
from collections.abc import Sequence

import cv2

from mmvp.errors import InputError
from mmvp.transforms.base import FixedTransform, Results
from mmvp.transforms.sampling import compute_even_offsets

INTERPOLATIONS = {
    'nearest': cv2.INTER_NEAREST,
    'bilinear': cv2.INTER_LINEAR,
    'bicubic': cv2.INTER_CUBIC,
    'area': cv2.INTER_AREA,
    'lanczos': cv2.INTER_LANCZOS4,
}


class Resize(FixedTransform):
    """Pixel-identical to MMAction2's `Resize`, which cannot be imported without torch."""

    def __init__(
        self, scale: Sequence[int], keep_ratio: bool = True, interpolation: str = 'bilinear'
    ) -> None:
        self.scale, self.keep_ratio = tuple(scale), keep_ratio
        self.interpolation = INTERPOLATIONS[interpolation]

    def transform(self, results: Results) -> Results:
        size = self.scale
        if self.keep_ratio:
            sides = results['imgs'][0].shape[1::-1]
            max_sides = sorted(math.inf if max_side == -1 else max_side for max_side in self.scale)
            factor = min(
                max_side / side for max_side, side in zip(max_sides, sorted(sides), strict=True)
            )
            size = tuple(int(side * factor + 0.5) for side in sides)
        frames = [cv2.resize(f, size, interpolation=self.interpolation) for f in results['imgs']]
        results.update(imgs=frames, img_shape=frames[0].shape[:2])
        return results


class SpreadCrops(FixedTransform):
    """Takes `num_crops` square crops along the longer side; a single crop is centred.

    Unlike `ThreeCrop`, it accepts frames whose shorter side exceeds `crop_size`.
    """

    def __init__(self, crop_size: int = 224, num_crops: int = 1) -> None:
        self.crop_size, self.num_crops = crop_size, num_crops

    def transform(self, results: Results) -> Results:
        size, shape = self.crop_size, results['imgs'][0].shape[:2]
        if min(shape) < size:
            raise InputError(f'crop_size {size} exceeds the frame size {shape}: resize first')
        max_y, max_x = shape[0] - size, shape[1] - size
        offsets = compute_even_offsets(max(max_y, max_x), self.num_crops)
        corners = [
            (max_y // 2, offset) if max_x >= max_y else (offset, max_x // 2) for offset in offsets
        ]
        crops = [f[y : y + size, x : x + size] for y, x in corners for f in results['imgs']]
        results.update(imgs=crops, img_shape=(size, size))
        return results
