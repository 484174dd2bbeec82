"""Validation and test loops that align the class lists and evaluate every clip."""

from mmaction.registry import LOOPS
from mmengine.dist import all_gather_object
from mmengine.runner import TestLoop, ValLoop

from mmvp.annotations.types import format_truncated_list
from mmvp.datasets.dataset import FewShotDataset
from mmvp.engine.clip_check import probe_clips
from mmvp.engine.distributed import unwrap_model
from mmvp.engine.hooks import get_progress_callback
from mmvp.errors import InputError, VideoError


def _align_classes(loop: TestLoop | ValLoop) -> None:
    """Prefer a trained model's classes: the test set may have a subset or other spellings."""
    model, dataset = unwrap_model(loop.runner), loop.dataloader.dataset
    test_classes = tuple(dataset.metainfo.get('classes', model.classes))
    if not model.classes:
        model.set_classes(test_classes)
    elif test_classes != model.classes:
        if not isinstance(dataset, FewShotDataset):
            raise InputError(
                f"the test classes ({format_truncated_list(test_classes)}) differ from the model's"
            )
        dataset.use_classes(model.classes)
        loop.evaluator.dataset_meta = dataset.metainfo


def _check_loader_coverage(loop: TestLoop | ValLoop) -> None:
    loader = loop.dataloader
    sample_count = sum(all_gather_object(sum(map(len, loader.batch_sampler))))
    if sample_count < len(loader.dataset):
        raise InputError(
            f'the loader would test only {sample_count} of {len(loader.dataset)} clips: '
            'remove its `drop_last`, or use DefaultSampler'
        )


@LOOPS.register_module()
class FewShotValLoop(ValLoop):
    """A validation loop that skips `probe_clips`, which the train loop has run on its clips."""

    def run(self) -> dict:
        _align_classes(self)
        _check_loader_coverage(self)
        return super().run()


@LOOPS.register_module()
class FewShotTestLoop(TestLoop):
    def run(self) -> dict:
        _align_classes(self)
        _check_loader_coverage(self)
        dataset = self.dataloader.dataset
        clips = dataset.clips if isinstance(dataset, FewShotDataset) else ()
        if errors := probe_clips(clips, get_progress_callback(self.runner))[0]:
            raise VideoError('\n'.join(errors.values()))
        return super().run()
