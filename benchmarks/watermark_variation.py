"""RMS deviation of a trained model's watermarks from their mean, relative to their RMS.

Usage: python benchmarks/watermark_variation.py CONFIG CHECKPOINT DATA_ROOT
"""

import sys

import torch
from mmaction.registry import DATASETS

from mmvp.engine.config import load_config


@torch.no_grad()
def main(config_file: str, checkpoint: str, data_root: str) -> None:
    config = load_config(config_file, data_root=data_root, views=(1, 1))
    from mmaction.apis import init_recognizer

    prompter = init_recognizer(config, checkpoint, device='cpu').data_preprocessor
    dataset = DATASETS.build(config.test_dataloader.dataset)
    watermark_sum, mean_square = torch.zeros(()), 0.0
    for index in range(len(dataset)):
        watermark = prompter.compute_watermark(dataset[index]['inputs'] / 255)
        watermark_sum = watermark_sum + watermark
        mean_square += watermark.square().mean().item() / len(dataset)
    mean_watermark_square = (watermark_sum / len(dataset)).square().mean().item()
    print(f'root mean square: {mean_square**0.5:.5f}')
    deviation = (1 - mean_watermark_square / mean_square) ** 0.5
    print(f'relative deviation from the mean watermark: {deviation:.1%}')


if __name__ == '__main__':
    main(*sys.argv[1:])
