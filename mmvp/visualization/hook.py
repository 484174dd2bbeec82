from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from mmaction.registry import HOOKS
from mmaction.structures import ActionDataSample
from mmengine.hooks import Hook
from mmengine.runner import Runner
from PIL import Image

from mmvp.engine.distributed import unwrap_model
from mmvp.file_utils import atomic_path
from mmvp.visualization.inspection import inspect_clip
from mmvp.visualization.tracing import trace_pipeline

MAX_STEM_LENGTH = 48  # Keeps the output file name within 255 bytes.


@HOOKS.register_module()
@dataclass(eq=False)
class ClipVisualizationHook(Hook):
    """Render the `mmvp show` figure, with the true class, for every `interval`th test clip.

    Replaces MMAction2's `VisualizationHook`, which does not accept inputs with a view axis.
    """

    out_dir: str | None = None
    show: bool = False
    interval: int = 1
    wait_time: float = 2
    enable: bool = True

    def before_test_epoch(self, runner: Runner) -> None:
        if self.enable:
            self._indices = iter(runner.test_dataloader.sampler)

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: dict, outputs: Sequence[ActionDataSample]
    ) -> None:
        if not self.enable:
            return
        for views, sample in zip(data_batch['inputs'], outputs, strict=True):
            if (index := next(self._indices)) % self.interval:
                continue
            source = Path(sample.get('filename', 'clip'))
            image = _render_clip(runner, index, views, sample, sample.get('clip_name', source.name))
            if self.out_dir is not None:
                path = Path(self.out_dir, f'{index:05d}_{source.stem[:MAX_STEM_LENGTH]}.png')
                with atomic_path(path) as temporary_path:
                    Image.fromarray(image).save(temporary_path, 'PNG')
            if self.show:
                runner.visualizer.show(image, wait_time=self.wait_time)


def _render_clip(
    runner: Runner, index: int, views: torch.Tensor, sample: ActionDataSample, name: str
) -> np.ndarray:
    # Import lazily: every run imports this module, but few runs need Matplotlib.
    from mmvp.visualization.figures import render_image

    model, dataset, sampled_frames = unwrap_model(runner), runner.test_dataloader.dataset, None
    # The source frames are unknown if the dataset is wrapped or the pipeline is random.
    if hasattr(dataset, 'pipeline'):
        results, traced_frames = trace_pipeline(
            dataset.pipeline.transforms, dataset.get_data_info(index)
        )
        sampled_frames = traced_frames if torch.equal(results['inputs'], views.cpu()) else None
    scores = dict(zip(model.classes, sample.pred_score.tolist(), strict=True))
    packed_sample, target = (
        {'inputs': views, 'data_samples': sample},
        model.classes[int(sample.gt_label)],
    )
    return render_image(inspect_clip(model, packed_sample, sampled_frames, name, scores, target))
