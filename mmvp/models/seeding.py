"""Seeding of the global random generators, without a lasting effect on the process."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_GLOBAL_RNG_LOCK = threading.RLock()


def derive_seed(*entropy: int) -> int:
    """Hash integers into one 32-bit seed."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


def seed_torch(seed: int, device: torch.device) -> None:
    """Seed the generators of the CPU and `device`. `torch.manual_seed` would seed every GPU."""
    torch.default_generator.manual_seed(seed)
    if device.type != 'cpu':
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)


@contextmanager
def use_seed(seed: int, device: torch.device | str = 'cpu') -> Iterator[None]:
    """Seed the global Python, NumPy and torch generators, and restore their states on exit.

    Other threads block in `use_seed` until then, because all threads share these generators.
    """
    device = torch.device(device)
    accelerators = [] if device.type == 'cpu' else [device]
    with _GLOBAL_RNG_LOCK, torch.random.fork_rng(accelerators, device_type=device.type):
        python_state, numpy_state = random.getstate(), np.random.get_state()
        try:
            random.seed(seed)
            np.random.seed(seed)
            seed_torch(seed, device)
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
