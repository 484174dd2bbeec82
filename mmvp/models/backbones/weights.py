"""Fetching and loading pretrained weights. A cached file is used without a network request."""

import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mmvp.errors import WeightsError
from mmvp.file_utils import get_cache_directory

MAX_PROBE_TIMEOUT_SECONDS = 30
# The hub's HTTP client passes its timeout to epoll, which overflows at 2**31 ms.
MAX_HUB_TIMEOUT_SECONDS = 2_000_000

_construction_lock = threading.RLock()


@contextmanager
def wrap_loading_errors(subject: str, hint: str) -> Iterator[None]:
    """Convert the many exception types of hubs, archives and pickles to `WeightsError`."""
    try:
        yield
    except Exception as error:
        cause = ' '.join(str(error).split())[:300] or type(error).__name__
        if isinstance(error, ImportError):
            hint = 'Install the missing package with pip'
        raise WeightsError(f'cannot load {subject}: {cause.rstrip(".")}. {hint}') from error


@contextmanager
def preserve_random_state() -> Iterator[None]:
    """Restore the RNG state after building a network that does not support the meta device."""
    with _construction_lock, torch.random.fork_rng(devices=[]):
        yield


def fetch_hub_file(repository: str, *filenames: str, optional: Sequence[str] = ()) -> Path:
    """Return the first of `filenames` in the cache, or else download the first that exists.

    A download also fetches those `optional` files that exist, into the same directory.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    # Even with `local_files_only`, `hf_hub_download` can send a request to build its user agent.
    for filename in filenames:
        if isinstance(path := try_to_load_from_cache(repository, filename), str):
            return Path(path)
    _check_hub_connection(repository)
    for filename in optional:
        with suppress(EntryNotFoundError):
            hf_hub_download(repository, filename)
    for filename in filenames[:-1]:
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(repository, filename))
    return Path(hf_hub_download(repository, filenames[-1]))


def fetch_hub_weights(repository: str, filename: str) -> Path:
    """Like `fetch_hub_file`, but prefer the safetensors version of `filename`."""
    safe_filename = Path(filename.replace('pytorch_model.bin', 'model')).stem + '.safetensors'
    return fetch_hub_file(repository, safe_filename, filename)


def _check_hub_connection(repository: str) -> None:
    """Send one request. Without a network, a download would retry and warn for minutes."""
    from huggingface_hub import constants, get_session

    # The client lets this constant override `etag_timeout`, so only the constant can be capped.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_HUB_TIMEOUT_SECONDS)
    timeout = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_PROBE_TIMEOUT_SECONDS)
    try:
        get_session().head(constants.ENDPOINT, timeout=timeout)
    except Exception as error:
        raise ConnectionError(
            f'{repository} is not cached, and {constants.ENDPOINT} cannot be reached '
            f'({type(error).__name__}). Run `mmvp download` with a network connection'
        ) from error


def read_checkpoint(source: str) -> dict[str, Any]:
    """Read a checkpoint from the file `source`, or from a URL that is downloaded once."""
    from open_clip.factory import load_state_dict

    path = Path(source).expanduser()
    if source.startswith(('https://', 'http://')):
        url_digest = sha256(source.encode()).hexdigest()[:8]
        path = get_cache_directory() / 'weights' / f'{url_digest}-{path.name}'
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(source, str(path), progress=sys.stderr.isatty())
    return load_state_dict(str(path), weights_only=True)


def load_all_weights(network: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Load every weight of `network` from `state`, and ignore extra keys such as a classifier's."""
    missing_keys = network.load_state_dict(state, strict=False).missing_keys
    # Index tables are computed at construction, and some publishers do not save them.
    missing_keys = [name for name in missing_keys if network.state_dict()[name].is_floating_point()]
    if missing_keys:
        raise KeyError(f'the file lacks {len(missing_keys)} weights, such as {missing_keys[0]}')
