"""Progress reporting through a callback, so that library calls need no terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# The arguments are the stage name, the completed amount, and the total (None if unknown).
type ProgressCallback = Callable[[str, float, float | None], None]


def track_progress[T](
    items: Iterable[T], stage: str, total: int, progress: ProgressCallback | None
) -> Iterator[T]:
    """Yield `items`, and report each item as completed when the consumer requests the next."""
    if progress is not None:
        progress(stage, 0, total)
    for count, item in enumerate(items, start=1):
        yield item
        if progress is not None:
            progress(stage, count, total)


class ProgressBar:
    """A `ProgressCallback` that draws on standard error, if that is a terminal."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, stage: str, completed: float, total: float | None) -> None:
        if not sys.stderr.isatty():
            return
        try:
            from tqdm import tqdm
        except ModuleNotFoundError:  # An installation for ONNX models alone has no tqdm.
            return
        if self._bar is None or self._bar.desc != stage or completed < self._bar.n:
            self.close()
            self._bar = tqdm(desc=stage, total=total and round(total), leave=False, delay=1)
        self._bar.update(round(completed) - self._bar.n)
        if total is not None and completed >= total:
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
