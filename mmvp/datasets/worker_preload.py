"""Imported once by the fork server, so that DataLoader workers start without importing torch."""

import multiprocessing

import mmaction.datasets  # noqa: F401
from torch.utils.data._utils import worker

from mmvp.compat import patch_imports


def _is_main_process_alive(_watchdog: object) -> bool:
    main_process = multiprocessing.parent_process()
    return main_process is None or main_process.is_alive()


# Each worker re-imports the main script, which may import `mmaction.models`.
patch_imports()

# Torch's watchdog polls `os.getppid()`. That is the fork server, which lives as long as any worker,
# so workers would outlive a killed training process.
if 'getppid' in worker.ManagerWatchdog.is_alive.__code__.co_names:
    worker.ManagerWatchdog.is_alive = _is_main_process_alive  # type: ignore[method-assign,assignment]
