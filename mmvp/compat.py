"""Patches for dependencies. Each acts only if its defect is present, and edits no file."""

import importlib.util
import inspect
import multiprocessing
import os
import pkgutil
import sys
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

# These filters must be installed before the first import of the modules that warn. The
# compiler reports a file path as the module before Python 3.15, and a dotted name afterwards.
warnings.filterwarnings('ignore', 'Fail to import ``MultiScaleDeformableAttention``')
warnings.filterwarnings(
    'ignore', '.*invalid escape sequence', SyntaxWarning, r'(.*[/\\])?mm(action|pretrain)[./\\]eval'
)


def patch_imports() -> None:
    """Make MMAction2 importable, and `_base_ = ['mmaction::...']` resolvable."""
    # MMEngine and mmcv call `pkgutil.find_loader`, which Python 3.14 removed.
    vars(pkgutil).setdefault(
        'find_loader', lambda name: getattr(importlib.util.find_spec(name), 'loader', None)
    )
    replace_pkg_resources_lookup()
    _register_drn_placeholder()
    skip_broken_multimodal_models('mmaction')


def replace_pkg_resources_lookup() -> None:
    """MMEngine locates packages with `pkg_resources`, which current setuptools lacks."""
    from mmengine.config import config, utils

    if 'pkg_resources' not in config.is_installed.__code__.co_names:
        return
    module_names = {package: module for module, package in utils.MODULE2PACKAGE.items()}

    def find_package_directory(package: str) -> str | None:
        spec = importlib.util.find_spec(module_names.get(package, package))
        return str(Path(spec.origin).parent) if spec and spec.origin else None

    config.is_installed = config.get_installed_path = find_package_directory


def _register_drn_placeholder() -> None:
    """MMAction2's 1.2.0 wheel imports the DRN localizer, but does not contain it."""
    import mmaction

    class DRN:
        def __init__(self, *args: object, **kwargs: object) -> None:
            raise ImportError('DRN is missing from the MMAction2 wheel; install from source.')

    if not (Path(mmaction.__file__).parent / 'models/localizers/drn/drn.py').exists():
        placeholder = ModuleType('mmaction.models.localizers.drn.drn')
        vars(placeholder)['DRN'] = DRN
        sys.modules.setdefault(placeholder.__name__, placeholder)


def skip_broken_multimodal_models(package: str) -> None:
    """The multimodal models of `package` import names that transformers 4.56 removed."""
    dependency = importlib.import_module(f'{package}.utils.dependency')
    if dependency.satisfy_requirement('transformers>=4.56.0'):
        vars(dependency)['WITH_MULTIMODAL'] = False


def patch_runner() -> None:
    """Patch the start method, environment report and logging of MMEngine's `Runner`."""
    import torch
    from mmengine.fileio import file_client
    from mmengine.runner import log_processor, runner

    set_multi_processing, collect_env = runner.set_multi_processing, runner.collect_env

    def configure_workers(mp_start_method: str | None = None, **options: Any) -> None:
        """MMEngine defaults to `fork`, which can deadlock a multi-threaded process."""
        multiprocessing.set_forkserver_preload(['mmvp.datasets.worker_preload'])
        set_multi_processing(mp_start_method or multiprocessing.get_start_method(), **options)
        # Only forked workers inherit the effect of `cv2.setNumThreads`.
        if (thread_count := options.get('opencv_num_threads', 0)) >= 0:
            os.environ['OPENCV_FOR_THREADS_NUM'] = str(max(thread_count, 1))

    def collect_env_or_error() -> dict[str, Any]:
        """`collect_env` imports setuptools, which `pip install openmim` can break."""
        try:
            return collect_env()
        except (ImportError, AttributeError) as error:
            return {'collect_env failed': repr(error)}

    if inspect.signature(set_multi_processing).parameters['mp_start_method'].default == 'fork':
        runner.set_multi_processing = configure_workers
    if 'distutils' in collect_env.__code__.co_names:
        runner.collect_env = collect_env_or_error
    # MMEngine resets CUDA's peak memory statistic at every log line.
    if 'reset_peak_memory_stats' in log_processor.get_max_cuda_memory.__code__.co_names:
        log_processor.get_max_cuda_memory = lambda device=None: (
            torch.cuda.max_memory_allocated(device) // 2**20
        )
    # MMEngine's checkpoint code uses `FileClient`, whose module logs only its own deprecation.
    if 'print_log' in file_client.FileClient.__new__.__code__.co_names:
        file_client.print_log = lambda *args, **kwargs: None


def start_cpu_process_group(launcher: str) -> None:
    """MMEngine's `init_dist` selects a CUDA device even if there is none."""
    import torch

    is_cpu_launch = launcher == 'pytorch' and not torch.cuda.is_available()
    if is_cpu_launch and not torch.distributed.is_initialized():
        torch.distributed.init_process_group('gloo')
