"""Accuracy, calibration, ablations and open-set rejection of the `base` preset.

Usage: python benchmarks/base_preset.py DIR [--draws 5]

The first row is `mmvp.fit` and `evaluate`. The others refit the head on the cached features.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

import mmvp
from mmvp.annotations.types import Clip
from mmvp.cli.common import format_table
from mmvp.datasets.formats import read_class_directories
from mmvp.datasets.shots import draw_shots
from mmvp.detection.open_set import OpenSetGate
from mmvp.features.extraction import concatenate_arrays
from mmvp.models.backend import fit_closed_form
from mmvp.models.heads import RidgeFusionHead

SHOT_COUNTS, BIN_COUNT, MAJORITY_SHOTS = (1, 2, 4, 8), 10, 6


class Experiment:
    def __init__(self, directory: Path, draw_count: int) -> None:
        self.model, self.seeds = mmvp.fit(directory, preset='base'), range(draw_count)
        self.train = read_class_directories(directory / 'train')
        self.test = read_class_directories(directory / 'test').with_classes(self.train.classes)
        clips = self.train.clips + self.test.clips
        features = self.model.extract_features([clip.path for clip in clips])
        self.features = dict(zip(clips, features, strict=True))
        self.test_features = concatenate_arrays([self.features[c] for c in self.test.clips])
        self.targets = np.array([clip.label for clip in self.test.clips])

    def fit_and_score(self, clips: Sequence[Clip]) -> np.ndarray:
        """Fit on the classes of `clips` only. Returns test scores (N, C), 0 for other classes."""
        labels = sorted({clip.label for clip in clips})
        self.model.recognizer.set_classes([self.train.classes[label] for label in labels])
        data_infos = [{'label': labels.index(clip.label)} for clip in clips]
        fit_closed_form(self.model.recognizer, [self.features[c] for c in clips], data_infos)
        scores = np.zeros((len(self.targets), len(self.train.classes)))
        scores[:, labels] = self.model.pipeline.backend.classify(self.test_features)
        return scores

    def summarize_runs(self, name: str, training_sets: Sequence[Sequence[Clip]]) -> list[str]:
        accuracies, calibration_errors = [], []
        for scores in map(self.fit_and_score, training_sets):
            is_correct, confidences = scores.argmax(axis=1) == self.targets, scores.max(axis=1)
            bins = (confidences * BIN_COUNT).astype(int).clip(max=BIN_COUNT - 1)
            accuracies.append(100 * is_correct.mean())
            calibration_errors.append(
                abs(np.bincount(bins, is_correct - confidences)).sum() / len(bins)
            )
        deviation = f' ± {np.std(accuracies):.1f}' if len(accuracies) > 1 else ''
        return [name, f'{np.mean(accuracies):.1f}{deviation}', f'{np.mean(calibration_errors):.3f}']

    def run_shots(self) -> Iterator[list[str]]:
        yield self.summarize_runs('all clips', [self.train.clips])
        for shots in SHOT_COUNTS:
            training_sets = [draw_shots(self.train, shots, seed) for seed in self.seeds]
            yield self.summarize_runs(f'{shots} shots', training_sets)

    def run_ablations(self) -> Iterator[list[str]]:
        recognizer = self.model.recognizer
        head = recognizer.cls_head
        dims = dict(zip(head.kernel_weights, head.block_sizes, strict=True))

        def evaluate_kernel(name: str, kernel_weights: Mapping[str, float]) -> list[str]:
            recognizer.cls_head = RidgeFusionHead(kernel_weights, recognizer.backbone.dim, dims)
            recognizer.cls_head.set_num_classes(len(recognizer.classes))
            return self.summarize_runs(name, [self.train.clips])

        for prefix in (*head.kernel_weights, 'vjepa2'):
            weights = {k: v for k, v in head.kernel_weights.items() if not k.startswith(prefix)}
            yield evaluate_kernel(f'without {prefix}', weights)
        yield evaluate_kernel('with frames', {**head.kernel_weights, 'frames': 1})
        recognizer.cls_head = head

    def measure_one_shot_recall(self) -> float:
        """Return a class's recall with one clip, among classes with six, averaged over classes."""
        recalls = []
        for label in range(len(self.train.classes)):
            clips = [c for c in draw_shots(self.train, MAJORITY_SHOTS, label) if c.label != label]
            clips += [c for c in draw_shots(self.train, 1, label) if c.label == label]
            recalls.append(
                (self.fit_and_score(clips).argmax(1) == label)[self.targets == label].mean()
            )
        return 100 * float(np.mean(recalls))

    def measure_open_set(self, seed: int) -> list[float]:
        """Fit on a random half of the classes. Returns rejection rate, known accuracy and AUROC."""
        class_count = len(self.train.classes)
        known_labels = np.random.default_rng(seed).permutation(class_count)[: class_count // 2]
        clips = [clip for clip in self.train.clips if clip.label in known_labels]
        name = self.model.open_set_gate.feature_name
        embeddings = np.concatenate([self.features[clip][name] for clip in clips])
        labels = np.unique([clip.label for clip in clips], return_inverse=True)[1]
        gate = OpenSetGate.fit(name, embeddings, labels)
        similarities = np.array(
            [gate.compute_similarity(self.features[c]) for c in self.test.clips]
        )
        is_known, is_accepted = np.isin(self.targets, known_labels), similarities >= gate.threshold
        is_correct = is_accepted & (self.fit_and_score(clips).argmax(axis=1) == self.targets)
        pair_count = is_known.sum() * (~is_known).sum()
        auroc = mannwhitneyu(similarities[is_known], similarities[~is_known]).statistic / pair_count
        return [1 - is_accepted[~is_known].mean(), is_correct[is_known].mean(), auroc]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', type=Path, help='contains train/ and test/')
    parser.add_argument('--draws', type=int, default=5)
    args = parser.parse_args()
    experiment = Experiment(args.directory, args.draws)
    print(experiment.model.report['summary'])
    print(experiment.model.evaluate(args.directory))
    rows = [*experiment.run_shots(), *experiment.run_ablations()]
    print(format_table(['Training set', 'Top-1', 'Expected calibration error'], rows))
    print(f'Recall of a one-clip class: {experiment.measure_one_shot_recall():.1f}%')
    rejected, correct, auroc = np.mean(list(map(experiment.measure_open_set, experiment.seeds)), 0)
    print(
        f'Unknown clips rejected: {rejected:.1%}; known correct: {correct:.1%}; AUROC {auroc:.3f}'
    )


if __name__ == '__main__':
    main()
