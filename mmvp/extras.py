"""Optional dependencies, imported on first use."""

import sys
from importlib import import_module
from types import ModuleType

from mmvp.errors import InputError

# `EXTRAS` mirrors requirements/. Errors name these packages, not `mmvp[extra]`, which would
# install torch on a machine that only runs exported models.
EXTRAS = {'onnx': ('onnx', 'onnxscript', 'onnxruntime'), 'tensorboard': ('tensorboard',)}


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an `InputError` with the command that installs `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        install_hint = f'pip install {" ".join(EXTRAS[extra])}'
        if extra == 'onnx' and sys.version_info >= (3, 15):
            install_hint = (
                f'ONNX Runtime has no build for Python 3.15. With Python 3.14, run {install_hint}'
            )
        raise InputError(f'{error.name} is not installed: {install_hint}') from error
