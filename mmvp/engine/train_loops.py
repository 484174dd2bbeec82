"""Training loops whose results do not depend on the world size or on resuming."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import batched
from pathlib import Path
from typing import Any

import torch
from mmaction.registry import LOOPS
from mmengine import dist
from mmengine.optim import OptimWrapper
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch.utils.data import DataLoader

from mmvp.datasets.samplers import GlobalBatchSampler, SeededViewDataset, ViewKey
from mmvp.engine import optimization
from mmvp.engine.checkpoints import archive_previous_run
from mmvp.engine.distributed import unwrap_model
from mmvp.engine.hooks import get_progress_callback
from mmvp.engine.train_data import build_training_set, record_shots
from mmvp.engine.train_features import (
    FeatureBatch,
    GradientFrameSampler,
    LatentCache,
    ViewFeatureCache,
    encode_samples,
    encode_views,
)
from mmvp.errors import InputError
from mmvp.file_utils import remove_partial_files
from mmvp.models import seeding
from mmvp.transforms.base import is_deterministic_pipeline

HEAD_FIT_BATCH_SIZE = 64


class BaseTrainLoop(EpochBasedTrainLoop):
    """Builds the seeded training set and manages the work directory. Override `run_epoch`.

    A loop without gradient steps takes `optim_wrapper = dict()` in its config.
    """

    def __init__(
        self, runner: Runner, dataloader: Mapping[str, Any], max_epochs: int, **options: Any
    ) -> None:
        self.seed = dist.all_gather_object(runner.seed)[0]  # Ranks differ with `diff_rank_seed`.
        self.progress = get_progress_callback(runner)
        loader_options = dict(dataloader)
        dataset_config = loader_options.pop('dataset')
        self.dataset = build_training_set(runner, dataset_config, self.seed, self.progress)
        self.views = SeededViewDataset(self.dataset, self.seed)
        sampler = loader_options.pop('sampler', None)
        if sampler not in (None, dict(type='DefaultSampler', shuffle=True)):
            raise InputError(f'{type(self).__name__} does not support train_dataloader.sampler')
        if not loader_options.get('num_workers'):
            loader_options.pop('persistent_workers', None)
        batch_size = loader_options.pop('batch_size')
        self.batches = GlobalBatchSampler(
            len(self.dataset), batch_size, self.seed, None, *dist.get_dist_info()
        )
        loader = DataLoader(
            self.views, None, sampler=self.batches, collate_fn=list, **loader_options
        )
        options['val_interval'] = options.get('val_interval') or max_epochs
        super().__init__(runner, loader, max_epochs, **options)
        self.model = unwrap_model(runner)
        self.model.set_classes(self.dataset.metainfo.get('classes', self.model.classes))
        if runner.optim_wrapper == {}:  # The Runner and its hooks require an optimizer.
            runner.optim_wrapper = OptimWrapper(torch.optim.SGD([{'params': []}], lr=0.0))

    def prepare_training(self) -> None:
        """Called before the first epoch of this process, unless all epochs are complete."""

    def run(self) -> torch.nn.Module:
        if dist.is_main_process():
            remove_partial_files(Path(self.runner.work_dir))
        if self.epoch == 0:
            archive_previous_run(self.runner)
        record_shots(self.dataset, self.runner.work_dir)
        if self.epoch < self.max_epochs:
            self.prepare_training()
        try:
            return super().run()
        finally:
            # Persistent workers would run until the runner is garbage-collected.
            if iterator := self.dataloader._iterator:
                iterator._shutdown_workers()
                self.dataloader._iterator = None


@LOOPS.register_module()
class FewShotTrainLoop(BaseTrainLoop):
    """Takes one optimizer step per global batch, accumulated over ranks and micro-batches.

    `micro_batch_size` defaults to the largest that fits an activation memory limit. If nothing
    before CLIP is trainable, `cached_views` views per clip are cached and cycled across epochs.
    `warm_start` and `final_fit` are arguments of `fit_head`, which runs before the first epoch and
    after the last. `gradient_frames` frames per clip are backpropagated through CLIP.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: Mapping[str, Any],
        max_epochs: int,
        micro_batch_size: int | None = None,
        cached_views: int | None = None,
        warm_start: Mapping[str, Any] | None = None,
        final_fit: Mapping[str, Any] | None = None,
        gradient_frames: int | None = None,
        compile: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(runner, dataloader, max_epochs, **options)
        self.parameters = [p for p in self.model.parameters() if p.requires_grad]
        if not self.parameters:
            raise InputError('the model has no trainable parameters: run tools/test.py on it')
        self.micro_batch_size = micro_batch_size or 0  # `configure_steps` replaces 0.
        self.warm_start, self.final_fit, self.compile = warm_start, final_fit, compile
        is_deterministic = is_deterministic_pipeline(self.dataset.pipeline.transforms)
        self.cached_views = 1 if is_deterministic else cached_views
        self.latent_cache = LatentCache(self.model, len(self.dataset)) if is_deterministic else None
        self.feature_cache: ViewFeatureCache | None = None
        self.frame_sampler = (
            None if gradient_frames is None else GradientFrameSampler(gradient_frames, self.seed)
        )
        self._last_epoch_features: dict[ViewKey, FeatureBatch] = {}
        if runner.auto_scale_lr is not None:
            # MMEngine multiplies the batch size by the world size, but `batch_size` is global.
            runner.auto_scale_lr['base_batch_size'] *= self.batches.world_size
        optimization.configure_loss_scaling(runner.optim_wrapper, self.model.amp_dtype)

    def configure_steps(self) -> optimization.TrainingProfile:
        """Profile one clip and set the micro-batch size, which `train_step` requires."""
        self.model.train()
        if self._loss_scaler is not None:
            # `GradScaler` initializes on its first loss, and a rank with empty shards has none.
            self._loss_scaler.scale(torch.zeros((), device=self.model.device))
        profile = optimization.profile_training(
            self.model, lambda: self._encode_samples(self.views[[(0, 0)]]).features
        )
        self.micro_batch_size = self.micro_batch_size or profile.micro_batch_size
        if not profile.trains_before_clip:
            self.latent_cache = None  # The features are cached instead.
        if not profile.trains_after_clip:
            self.warm_start = self.final_fit = None
        if self.compile:
            self.model.compile()
        return profile

    def prepare_training(self) -> None:
        profile = self.configure_steps()
        self.runner.logger.info(
            f'{sum(p.numel() for p in self.parameters):,} trainable parameters, '
            f'{len(self.dataset)} clips, micro-batches of at most {self.micro_batch_size}'
        )
        trains_on_cache = not profile.trains_before_clip and self.cached_views is not None
        warm_start = self.warm_start if self.epoch == 0 else None
        if not trains_on_cache and warm_start is None:
            return
        view_count, worker_count = self.cached_views or 1, self.dataloader.num_workers
        cache = ViewFeatureCache(
            encode_views(self._encode_samples, self.views, view_count, worker_count, self.progress),
            self.model.device,
        )
        if warm_start is not None:
            self._fit_head(cache, view_count, warm_start)
        if trains_on_cache:
            self.feature_cache, self.batches.view_count = cache, view_count

    def run_epoch(self) -> None:
        self.runner.call_hook('before_train_epoch')
        self.runner.model.train()
        self.batches.set_epoch(self.epoch)
        batches = self.dataloader if self.feature_cache is None else self.batches
        for batch_index, batch in enumerate(batches):
            self.run_iter(batch_index, batch)
        if (options := self._pending_final_fit) is not None:  # Fit before the checkpoint hook.
            cache = ViewFeatureCache(self._last_epoch_features, self.model.device)
            self._fit_head(cache, 1, options)
        self.runner.call_hook('after_train_epoch')
        self._epoch += 1

    def run_iter(self, idx: int, data_batch: list) -> None:
        self.runner.call_hook('before_train_iter', batch_idx=idx, data_batch=data_batch)
        # A seed per iteration makes dropout reproducible in a resumed run.
        seed = seeding.derive_seed(self.seed, self.iter, self.batches.rank)
        seeding.seed_torch(seed, self.model.device)
        outputs = self.train_step(data_batch, self.batches.get_global_batch_size(idx))
        self.runner.call_hook(
            'after_train_iter', batch_idx=idx, data_batch=data_batch, outputs=outputs
        )
        self._iter += 1

    def train_step(self, shard: list, global_batch_size: int) -> dict[str, float]:
        """Take one optimizer step with this rank's shard; return the global batch's mean losses."""
        outputs = self._accumulate_gradients(shard, global_batch_size)
        # With loss scaling, gradient overflow is expected and the scaler skips the step.
        checked_parameters = self.parameters if self._loss_scaler is None else []
        optimization.check_finite(outputs['loss'], checked_parameters, f'in epoch {self.epoch + 1}')
        self.runner.optim_wrapper.step()
        self.runner.optim_wrapper.zero_grad()
        return outputs

    @property
    def _loss_scaler(self) -> Any:
        return getattr(self.runner.optim_wrapper, 'loss_scaler', None)

    @property
    def _pending_final_fit(self) -> Mapping[str, Any] | None:
        return self.final_fit if self.epoch + 1 == self.max_epochs else None

    def _encode_samples(self, samples: list[dict[str, Any]]) -> FeatureBatch:
        return encode_samples(self.model, samples, self.latent_cache, self.frame_sampler)

    def _fit_head(self, cache: ViewFeatureCache, view_count: int, options: Mapping) -> None:
        batches = GlobalBatchSampler(len(self.dataset), HEAD_FIT_BATCH_SIZE, self.seed, view_count)
        loss = optimization.fit_head(self.model, cache, batches, self.progress, **options)
        for parameter in self.parameters:
            dist.broadcast(parameter.data)
        self.runner.logger.info(f'Final loss on cached features: {loss:.4f}')

    def _accumulate_gradients(self, shard: list, global_batch_size: int) -> dict[str, float]:
        """All-reduce the gradient of the global batch, and return its mean losses."""
        local_losses: Counter[str] = Counter()
        for view_keys, batch in self._iterate_micro_batches(shard):
            loss, values = self.model.parse_losses(self.model.loss(*batch))
            weight = len(view_keys) / global_batch_size
            self.runner.optim_wrapper.backward(loss * weight)
            local_losses.update({name: value.item() * weight for name, value in values.items()})
            if self._pending_final_fit is not None:
                entries = batch.split_by_clip(len(view_keys))
                for (clip_index, _), entry in zip(view_keys, entries, strict=True):
                    self._last_epoch_features[clip_index, 0] = entry
        for parameter in self.parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        dist.all_reduce_params([parameter.grad for parameter in self.parameters])
        global_losses: Counter[str] = Counter()
        for rank_losses in dist.all_gather_object(local_losses):
            global_losses.update(rank_losses)
        return dict(global_losses)

    def _iterate_micro_batches(self, shard: list) -> Iterator[tuple[list[ViewKey], FeatureBatch]]:
        if self.feature_cache is None:
            for samples in map(list, batched(shard, self.micro_batch_size)):
                yield [sample['view_key'] for sample in samples], self._encode_samples(samples)
        elif shard:
            yield shard, self.feature_cache[shard]
