"""Times two workloads alternately, so that load or throttling affects both equally."""

import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

Workload = Callable[[], object]
Clock = Callable[[], float]


class Comparison(NamedTuple):
    """The median seconds of each workload."""

    baseline: float
    candidate: float

    @property
    def ratio(self) -> float:
        return self.candidate / self.baseline


def compare_timing(
    baseline: Workload, candidate: Workload, rounds: int = 5, clock: Clock = time.perf_counter
) -> Comparison:
    """Warm up both workloads, then alternate them `rounds` times. GPU work must synchronize."""
    baseline()
    candidate()
    timing_pairs = [
        (_measure_seconds(baseline, clock), _measure_seconds(candidate, clock))
        for _ in range(rounds)
    ]
    return Comparison(*map(median, zip(*timing_pairs, strict=True)))


def print_comparison(benchmark_name: str, result: Comparison, target: float | None = None) -> None:
    """Print both times, their ratio, and whether the ratio is at most `target`."""
    row = (
        f'{benchmark_name:<48} {result.candidate:7.3f} s vs. {result.baseline:7.3f} s  '
        f'{result.ratio:5.2f}x'
    )
    if target is not None:
        row += f'  target {target:.2f}x: {"met" if result.ratio <= target else "MISSED"}'
    print(row, flush=True)


def _measure_seconds(workload: Workload, clock: Clock) -> float:
    start_time = clock()
    workload()
    return clock() - start_time
