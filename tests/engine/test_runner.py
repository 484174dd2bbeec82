"""Tests `train_in_process`, the training entry point of the Python API."""

import json
from concurrent.futures import ThreadPoolExecutor

import torch

from mmvp.engine.config import disable_testing
from mmvp.engine.runner import train_in_process, train_model
from tests.helpers import copy_parameters, run_program

ISOLATION_SCRIPT = """
import json, logging, multiprocessing, os, pickle, random, sys
import cv2, numpy, torch
from mmengine.logging import MMLogger
from mmengine.registry import DefaultScope
from mmvp.engine.config import load_config
from mmvp.engine.runner import train_in_process

def get_process_state():
    loggers = [logging.root, *map(logging.getLogger, logger_names), MMLogger.get_current_instance()]
    return dict(
        stdout=sys.stdout,
        loggers=[(id(logger), logger.level, list(logger.handlers)) for logger in loggers],
        environment=dict(os.environ),
        scope=DefaultScope.get_current_instance(),
        python_rng=random.getstate(),
        numpy_rng=pickle.dumps(numpy.random.get_state()),
        torch_rng=torch.get_rng_state().tolist(),
        start_method=multiprocessing.get_start_method(allow_none=True),
        opencv_threads=cv2.getNumThreads(),
        files=os.listdir(),
    )

logger_names = list(logging.root.manager.loggerDict)
before = get_process_state()
train_in_process(load_config('config.py', import_custom_modules=False), 'cpu')
print(json.dumps([name for name, value in get_process_state().items() if value != before[name]]))
"""


def test_train_in_process_prints_nothing_and_preserves_process_state(tiny_config, tmp_path):
    tiny_config({'train_dataloader.num_workers': 2}).dump(tmp_path / 'config.py')
    process = run_program('-W', 'ignore', '-c', ISOLATION_SCRIPT, cwd=tmp_path)
    assert (json.loads(process.stdout), process.stderr) == ([], '')


def test_train_in_process_matches_runner_when_called_from_two_threads(tiny_config):
    configs = [tiny_config(seed=seed, shots=1) for seed in (0, 1)]
    expected = [copy_parameters(train_model(disable_testing(config)).model) for config in configs]
    with ThreadPoolExecutor(2) as executor:
        models = executor.map(train_in_process, configs, ['cpu'] * 2)
    torch.testing.assert_close([*map(copy_parameters, models)], expected, atol=0, rtol=0)


def test_train_in_process_reports_every_stage(tiny_config):
    progress = {}
    train_in_process(tiny_config(), 'cpu', lambda stage, *counts: progress.update({stage: counts}))
    expected = {'Encoding': (1, 1), 'Fitting the head': (3, 3), 'Training': (4, 4)}
    assert progress.items() >= expected.items()
