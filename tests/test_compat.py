import importlib.machinery
import multiprocessing
import os
import pkgutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from mmengine.config import Config
from mmengine.fileio import FileClient
from mmengine.logging import MMLogger
from mmengine.runner import LogProcessor, runner

from mmvp.benchmarking.cost import get_peak_memory_gb
from tests.helpers import MODELS, ROOT, run_program

# `compile` emits the warnings of a first import, whether or not bytecode is cached.
IMPORT_PROGRAM = """
import sys, transformers, mmvp.plugin, mmaction.models
from pathlib import Path
from mmaction.evaluation.metrics import multimodal_metric
from mmvp.compat import skip_broken_multimodal_models

skip_broken_multimodal_models('mmpretrain')
from mmpretrain.evaluation.metrics import vqa

for module in (multimodal_metric, vqa):
    compile(Path(module.__file__).read_bytes(), module.__file__, 'exec')
compile(r'"\\d"', 'user_script.py', 'exec')
names = list(sys.modules)
is_filtered_first = names.index('mmvp.compat') < names.index(multimodal_metric.__name__)
print(mmaction.models.ResNet3d.__name__, is_filtered_first)
"""

# This program imports only the modules that tools/train.py imports before reading a config.
INHERITANCE_PROGRAM = """
import sys
sys.modules['pkg_resources'] = None
from mmvp.engine.config import Config

print(Config.fromfile(sys.argv[1]).train_cfg.max_epochs)
"""

KILLED_PARENT_PROGRAM = """
import os, signal, mmvp.plugin
from mmengine.runner import runner
from torch.utils.data import DataLoader

runner.set_multi_processing()
batches = iter(DataLoader(range(9), num_workers=1))
print(next(batches).item(), batches._workers[0].pid, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_upstream_models_import_with_transformers_and_without_warnings():
    result = run_program('-c', IMPORT_PROGRAM)
    assert result.stdout.split() == ['ResNet3d', 'True']
    warning_lines = [line for line in result.stderr.splitlines() if 'Warning' in line]
    assert [line.partition(':')[0] for line in warning_lines] == ['user_script.py']


def test_drn_placeholder_raises_install_hint():
    from mmaction.models.localizers import DRN

    if 'DRN' in MODELS.module_dict:
        pytest.skip('this MMAction2 contains the localizer')
    with pytest.raises(ImportError, match='install from source'):
        DRN()


def test_package_import_does_not_import_torch():
    code = 'import sys, mmvp.compat, mmvp.video, mmvp.cli.main; print("torch" in sys.modules)'
    assert run_program('-c', code).stdout.strip() == 'False'


def test_find_loader_returns_loader_or_none():
    assert isinstance(pkgutil.find_loader('json'), importlib.machinery.SourceFileLoader)
    assert pkgutil.find_loader('mmvp.missing_module') is None


def test_config_inherits_from_mmaction_without_pkg_resources(tmp_path):
    path = tmp_path / 'config.py'
    path.write_text("_base_ = ['mmaction::_base_/schedules/sgd_50e.py']")
    assert run_program('-c', INHERITANCE_PROGRAM, path).stdout.strip() == '50'

    path.write_text("_base_ = ['mmflow::_base_/default_runtime.py']")
    with pytest.raises(ModuleNotFoundError, match='mmflow is not installed'):
        Config.fromfile(path)


@pytest.mark.parametrize(
    ('options', 'expected'), [({}, 'spawn'), ({'mp_start_method': 'fork'}, 'fork')]
)
@pytest.mark.filterwarnings('ignore:Multi-processing start method')
def test_runner_keeps_start_method_unless_configured(options, expected):
    original_start_method = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method('spawn', force=True)
    try:
        runner.set_multi_processing(**options, opencv_num_threads=0, distributed=False)
        assert multiprocessing.get_start_method() == expected
    finally:
        multiprocessing.set_start_method(original_start_method, force=True)


def is_running(pid):
    try:
        return Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()[0] != 'Z'
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')
def test_worker_exits_after_parent_is_killed():
    command = [sys.executable, '-c', KILLED_PARENT_PROGRAM]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as parent_process:
        first_sample, worker_pid = map(int, parent_process.stdout.readline().split())
    deadline = time.monotonic() + 30
    while is_running(worker_pid) and time.monotonic() < deadline:
        time.sleep(0.1)
    if is_running(worker_pid):
        os.kill(worker_pid, signal.SIGKILL)
        pytest.fail(f'worker {worker_pid} outlived its parent')
    assert first_sample == 0


def test_collect_env_reports_broken_setuptools(monkeypatch):
    assert runner.collect_env()['PyTorch'] == torch.__version__
    monkeypatch.setitem(sys.modules, 'distutils', None)
    assert 'distutils' in runner.collect_env()['collect_env failed']


def test_memory_logging_keeps_cuda_peak(monkeypatch):
    statistics = {'peak': 3 * 2**30}
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: True)
    monkeypatch.setattr(torch.cuda, 'max_memory_allocated', lambda device=None: statistics['peak'])
    monkeypatch.setattr(torch.cuda, 'reset_peak_memory_stats', lambda: statistics.update(peak=0))
    assert LogProcessor()._get_max_memory(SimpleNamespace(model=None)) == 3072
    assert get_peak_memory_gb() == pytest.approx(3.221, abs=1e-3)


def test_file_client_logs_no_deprecation(monkeypatch):
    messages = []
    monkeypatch.setattr(MMLogger, 'log', lambda self, level, message: messages.append(message))
    monkeypatch.setattr(FileClient, '_instances', {})
    assert FileClient.infer_client(uri='work_dir').name == 'HardDiskBackend'
    assert messages == []
