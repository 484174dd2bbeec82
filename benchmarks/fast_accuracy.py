"""Accuracy of exact and fast inference on the same clips, zero-shot and with a fitted model.

Usage: python benchmarks/fast_accuracy.py DIR [--backbone NAME] [--shots K] [--recipe NAME]

The model is fitted on exact features, as `mmvp fit` does. Features are cached, so an interrupted
run resumes.
"""

import argparse
from pathlib import Path

import torch

import mmvp
from mmvp.apis.classifier import Classifier
from mmvp.apis.evaluation import compute_outputs
from mmvp.cli.common import format_table
from mmvp.datasets.formats import read_class_directories
from mmvp.features.extraction import concatenate_arrays
from mmvp.models.backbones import enable_fast_mode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', type=Path, help='contains train/ and test/')
    parser.add_argument('--backbone')
    parser.add_argument('--shots', type=int, default=8, help='0 for zero-shot only')
    parser.add_argument('--recipe', choices=mmvp.RECIPES, default='auto')
    args = parser.parse_args()
    train_directory, test_directory = args.directory / 'train', args.directory / 'test'

    models: dict[str, Classifier] = {
        'Zero-shot': mmvp.zero_shot(read_class_directories(test_directory).classes, args.backbone)
    }
    if args.shots:
        fitted_model = mmvp.fit(
            train_directory,
            recipe=args.recipe,
            backbone=args.backbone,
            shots=args.shots,
            preset='small' if args.recipe == 'auto' else None,
        )
        models[f'{args.recipe}, {args.shots}-shot'] = fitted_model
    rows = []
    for name, model in models.items():
        exact_outputs = compute_outputs(model, model.training_record, test_directory)
        enable_fast_mode(model.recognizer)
        fast_model = Classifier(model.recognizer, model.model_config, model.pipeline.spec.configs)
        fast_outputs = compute_outputs(fast_model, model.training_record, test_directory)
        agreement = (
            exact_outputs.scores.argmax(axis=1) == fast_outputs.scores.argmax(axis=1)
        ).mean()
        metrics = (exact_outputs.evaluation.top1, fast_outputs.evaluation.top1, 100 * agreement)
        rows.append([name, *(f'{metric:.1f}' for metric in metrics)])
    print(format_table(['Model', 'Exact top-1', 'Fast top-1', 'Agreement, %'], rows))

    frames = [
        torch.from_numpy(concatenate_arrays(item.features)['frames'])
        for item in (exact_outputs, fast_outputs)
    ]
    for unit, embeddings in (('frame', frames), ('clip', [item.mean(dim=1) for item in frames])):
        cosines = torch.cosine_similarity(embeddings[0], embeddings[1], dim=-1)
        print(f'Cosine similarity per {unit}: mean {cosines.mean():.3f}, min {cosines.min():.3f}')


if __name__ == '__main__':
    main()
