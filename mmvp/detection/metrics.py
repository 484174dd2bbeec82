"""Event-level recall, precision and false alarm rate."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from mmvp.detection.decoding import Segment

MIN_TEMPORAL_IOU = 0.3
COLUMN_NAMES = ('Class', 'Events', 'Recall', 'Precision', 'False alarms an hour')


@dataclass(frozen=True)
class EventScores:
    """`found` counts true positives. Rates are percentages, or None for a zero denominator."""

    events: int
    found: int
    false_alarms: int
    recall: float | None
    precision: float | None
    false_alarms_per_hour: float

    @classmethod
    def from_counts(cls, events: int, found: int, false_alarms: int, hours: float) -> Self:
        recall, precision = (100 * found / n if n else None for n in (events, found + false_alarms))
        return cls(events, found, false_alarms, recall, precision, false_alarms / hours)

    def format_cells(self) -> list[str]:
        """Return the cells for all of `COLUMN_NAMES` but the first."""
        rates = ('-' if rate is None else f'{rate:.0f}%' for rate in (self.recall, self.precision))
        return [str(self.events), *rates, f'{self.false_alarms_per_hour:.1f}']


@dataclass(frozen=True)
class EventEvaluation:
    hours: float
    overall: EventScores
    by_class: dict[str, EventScores]


def score_events(
    recordings: Iterable[tuple[Sequence[Segment], Sequence[Segment]]],
    classes: Sequence[str],
    seconds: float,
) -> EventEvaluation:
    """Match each recording's (targets, detections) greedily by score, each target at most once."""
    events, true_positives, false_positives = (Counter[str]() for _ in range(3))
    for targets, detections in recordings:
        events.update(target.label for target in targets)
        unmatched_targets = list(targets)
        for detection in sorted(detections, key=lambda segment: -segment.score):
            best_match = max(
                unmatched_targets, key=lambda target: _compute_iou(target, detection), default=None
            )
            if best_match is not None and _compute_iou(best_match, detection) >= MIN_TEMPORAL_IOU:
                unmatched_targets.remove(best_match)
                true_positives[detection.label] += 1
            else:
                false_positives[detection.label] += 1
    hours = seconds / 3600
    by_class = {
        name: EventScores.from_counts(
            events[name], true_positives[name], false_positives[name], hours
        )
        for name in classes
    }
    overall = EventScores.from_counts(
        events.total(), true_positives.total(), false_positives.total(), hours
    )
    return EventEvaluation(hours, overall, by_class)


def _compute_iou(first: Segment, second: Segment) -> float:
    intersection = min(first.end, second.end) - max(first.start, second.start)
    union = max(first.end, second.end) - min(first.start, second.start)
    return intersection / union if first.label == second.label else 0
