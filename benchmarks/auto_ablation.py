"""Ablation of the `auto` recipe: accuracy and calibration without each component.

Usage: python benchmarks/auto_ablation.py DIR [--draws 20] [--without-exposure]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import torch
import torch.nn.functional as F
from mmaction.registry import DATASETS, MODELS
from mmengine.config import Config
from torch import Tensor

from mmvp.annotations.types import Annotations, Clip, build_data_info
from mmvp.cli.common import format_table
from mmvp.datasets.shots import draw_shots
from mmvp.datasets.transforms import build_spec
from mmvp.engine.config import load_config
from mmvp.features.extraction import concatenate_arrays
from mmvp.file_utils import get_config_path
from mmvp.fusion.late_fusion import MODALITY_NAMES
from mmvp.models import Features
from mmvp.models.backend import build_feature_pipeline
from mmvp.models.heads.cue_fusion import CueFusionHead
from mmvp.models.text_prompts import TemplateText

SHOTS = (2, 8)


class Ablation:
    """Caches the features of both subsets, so that each row only refits the head."""

    def __init__(self, config: Config, draw_count: int) -> None:
        loaders = config.train_dataloader, config.test_dataloader
        train_dataset, test_dataset = (
            DATASETS.build(dict(loader.dataset, shots=None)) for loader in loaders
        )
        self.model = MODELS.build(dict(config.model, classes=train_dataset.metainfo['classes']))
        self.pipeline = build_feature_pipeline(self.model, build_spec(loaders[0].dataset.pipeline))
        self.train, self.test = (
            self.extract_features(train_dataset.clips),
            self.extract_features(test_dataset.clips),
        )
        training_annotations = Annotations(self.model.classes, train_dataset.clips)
        self.shot_indices = {
            shots: [
                list(
                    map(
                        training_annotations.clips.index,
                        draw_shots(training_annotations, shots, seed),
                    )
                )
                for seed in range(draw_count)
            ]
            for shots in SHOTS
        }

    def extract_features(self, clips: Sequence[Clip]) -> tuple[Features, Tensor]:
        arrays = concatenate_arrays(self.pipeline.extract_all(list(map(build_data_info, clips))))
        features = Features(**{name: torch.from_numpy(array) for name, array in arrays.items()})
        return features, torch.tensor([clip.label for clip in clips])

    @torch.no_grad()
    def evaluate_variant(
        self,
        name: str,
        modalities: tuple[str, ...] = MODALITY_NAMES,
        text_embeddings: Tensor | None = None,
    ) -> list[str]:
        text_embeddings = (
            self.model.get_text_embeddings() if text_embeddings is None else text_embeddings
        )
        head = CueFusionHead(text_embeddings.shape[1], modalities)
        head.set_num_classes(len(text_embeddings))
        cells, labels = [name], self.test[1]
        for index_samples in self.shot_indices.values():
            logits = []
            for indices in index_samples:
                head.fit(self.train[0].take(indices), self.train[1][indices], text_embeddings)
                logits.append(head(self.test[0], text_embeddings))
            is_correct = torch.stack(logits).argmax(-1) == labels
            cells.append(f'{100 * is_correct.double().mean():.1f}')
        nll = fmean(F.cross_entropy(run_logits, labels).item() for run_logits in logits)
        confidence = fmean(
            100 * run_logits.softmax(1).amax(1).mean().item() for run_logits in logits
        )
        return [*cells, f'{confidence:.1f}', f'{nll:.2f}']


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', type=Path, help='contains train/ and test/')
    parser.add_argument('--draws', type=int, default=20)
    parser.add_argument('--without-exposure', action='store_true', help='encodes all clips again')
    args = parser.parse_args()
    config = load_config(get_config_path('auto/folder_8shot'), data_root=args.directory)
    ablation = Ablation(config, args.draws)

    rows = [ablation.evaluate_variant('all'), ablation.evaluate_variant('text only', ('text',))]
    rows += [
        ablation.evaluate_variant(f'no {modality}', tuple(set(MODALITY_NAMES) - {modality}))
        for modality in MODALITY_NAMES
    ]
    rows.append(ablation.evaluate_variant('no motion modality', ('text', 'appearance')))
    ablation.model.text = TemplateText()
    classes = ablation.model.classes
    ablation.model.set_classes([f'class {index}' for index in range(len(classes))])
    placeholder_embeddings = ablation.model.get_text_embeddings()
    ablation.model.set_classes(classes)
    rows += [
        ablation.evaluate_variant('one template'),
        ablation.evaluate_variant(
            'placeholder class names', text_embeddings=placeholder_embeddings
        ),
    ]
    if args.without_exposure:
        for dataset in config.train_dataloader.dataset, config.test_dataloader.dataset:
            dataset.pipeline = [
                transform for transform in dataset.pipeline if transform.type != 'CorrectExposure'
            ]
        rows.append(
            Ablation(config, args.draws).evaluate_variant('no exposure correction for CLIP')
        )
    columns = ['Recipe', *(f'{shots} shots' for shots in SHOTS), 'Mean confidence', 'Log loss']
    print(format_table(columns, rows))


if __name__ == '__main__':
    main()
