from collections.abc import Mapping
from typing import Any

from mmaction.registry import LOOPS
from mmengine.dist import all_gather_object, get_dist_info
from mmengine.runner import Runner

from mmvp.datasets.transforms import build_spec
from mmvp.engine.train_loops import BaseTrainLoop
from mmvp.errors import InputError
from mmvp.fusion.report import FitReport
from mmvp.models.backend import build_feature_pipeline, fit_closed_form


@LOOPS.register_module()
class ClosedFormLoop(BaseTrainLoop):
    """One epoch, which extracts every training clip's features and calls the head's `fit`."""

    def __init__(self, runner: Runner, dataloader: Mapping[str, Any]) -> None:
        runner.optim_wrapper = {}  # The head may have no parameters for a configured optimizer.
        super().__init__(runner, dataloader, max_epochs=1)
        if not self.model.cls_head.is_closed_form:
            raise InputError(f'{type(self.model.cls_head).__name__} has no closed-form `fit`')
        self._spec = build_spec(dataloader['dataset']['pipeline'])

    def run_epoch(self) -> None:
        self.runner.call_hook('before_train_epoch')
        rank, world_size = get_dist_info()
        data_infos = [self.dataset.get_data_info(index) for index in range(len(self.dataset))]
        pipeline = build_feature_pipeline(self.model, self._spec)
        shards = all_gather_object(
            pipeline.extract_all(data_infos[rank::world_size], self.progress)
        )
        # Restore the dataset order, so that the result does not depend on the world size.
        features = [shards[i % world_size][i // world_size] for i in range(len(data_infos))]
        report = fit_closed_form(self.model, features, data_infos)
        if isinstance(report, FitReport):
            self.runner.logger.info(report.describe(self.model.classes))
        self._iter = self.max_iters
        self.runner.call_hook('after_train_epoch')
        self._epoch += 1
