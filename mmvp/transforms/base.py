"""Base classes of transforms, and determinism checks."""

from collections.abc import Iterable
from typing import Any

type Results = dict[str, Any]

# These types are listed by name, because importing MMAction2's transforms takes most of a second.
_DETERMINISTIC_MMACTION_TYPES = {
    'CenterCrop', 'DecordDecode', 'DecordInit', 'FormatShape', 'PackActionInputs', 'Resize',
    'ThreeCrop',
}  # fmt: skip


class Transform:
    def transform(self, results: Results) -> Results:
        raise NotImplementedError

    def __call__(self, results: Results) -> Results:
        return self.transform(results)


class FixedTransform(Transform):
    """A transform that draws no random numbers, so that its output may be cached."""


def is_deterministic(transform: Any) -> bool:
    """Return whether `transform` is known to give the same output on every call."""
    cls = type(transform)
    return bool(
        isinstance(transform, FixedTransform)
        or (
            cls.__module__.startswith('mmaction.') and cls.__name__ in _DETERMINISTIC_MMACTION_TYPES
        )
        or (vars(transform).get('test_mode') and not vars(transform).get('temporal_jitter'))
    )


def is_deterministic_pipeline(transforms: Iterable[Any]) -> bool:
    return all(map(is_deterministic, transforms))
