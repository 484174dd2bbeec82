"""The MMEngine dataset over any annotation format."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmaction.registry import DATASETS, TRANSFORMS
from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from mmvp.annotations.types import Annotations, Subset, build_data_info, format_truncated_list
from mmvp.datasets.formats import read_annotations
from mmvp.datasets.shots import select_shots, select_training_clips
from mmvp.errors import InputError
from mmvp.transforms.decoding import VideoReaderInit


@DATASETS.register_module()
class FewShotDataset(BaseDataset):
    """The test clips of a dataset, or `shots` training clips per class.

    `shot_list` replaces random sampling. `seed` defaults to the run's seed in the training loop.
    Other arguments are options of the `format`.
    """

    def __init__(
        self,
        format: str,
        data_root: str | Path,
        pipeline: Sequence[Any] = (),
        test_mode: bool = False,
        shots: int | None = None,
        shot_list: str | Path | None = None,
        seed: int = 0,
        indices: int | Sequence[int] | None = None,
        lazy_init: bool = False,
        **options: Any,
    ) -> None:
        subset: Subset = 'test' if test_mode else 'train'
        annotations = read_annotations(format, data_root, subset, **options)
        self.listed_clips = annotations.clips
        if shot_list is not None:
            self.clips = select_shots(annotations, Path(shot_list))
        elif shots is not None:
            self.clips = select_training_clips(annotations, shots, seed)
            _log_small_classes(annotations, shots)
        else:
            self.clips = annotations.clips
        super().__init__(
            metainfo=dict(classes=annotations.classes),
            # `Compose` would resolve the types in the process's default scope.
            pipeline=[
                transform if callable(transform) else TRANSFORMS.build(transform)
                for transform in pipeline
            ],
            test_mode=test_mode,
            indices=indices,
            lazy_init=lazy_init,
        )

    def use_classes(self, classes: Sequence[str]) -> None:
        """Relabel the clips against `classes`, which must include all the dataset's classes."""
        self.clips = Annotations(self.metainfo['classes'], self.clips).with_classes(classes).clips
        self._metainfo['classes'] = tuple(classes)
        self._fully_initialized = False
        self.full_init()

    def load_data_list(self) -> list[dict[str, Any]]:
        if missing_paths := [str(clip.path) for clip in self.clips if not clip.path.exists()]:
            raise InputError(
                f'{len(missing_paths)} listed clips do not exist: '
                f'{format_truncated_list(missing_paths)}'
            )
        is_reader = [
            isinstance(transform, VideoReaderInit) for transform in self.pipeline.transforms
        ]
        if is_reader and not any(is_reader) and any(clip.start is not None for clip in self.clips):
            raise InputError('these clips are time spans, which only VideoReaderInit reads')
        return [build_data_info(clip) for clip in self.clips]


def _log_small_classes(annotations: Annotations, shots: int) -> None:
    clip_counts = Counter(clip.label for clip in annotations.clips)
    small_classes = [
        f'{name} ({clip_counts[label]})'
        for label, name in enumerate(annotations.classes)
        if clip_counts[label] < shots
    ]
    if small_classes:
        message = f'These classes have fewer than {shots} clips, so all their clips are used: '
        print_log(message + ', '.join(small_classes), logger='current')
