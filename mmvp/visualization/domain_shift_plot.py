"""The bar charts of `tools/analyze_shift.py`."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from mmvp.benchmarking.domain_shift import DomainShift
from mmvp.file_utils import atomic_path
from mmvp.visualization.fonts import resolve_fonts

MEASURE_DESCRIPTIONS = {
    'visual_shift': 'video to its label; higher is harder',
    'visual_bias': 'between class means; lower is harder',
    'semantic_bias': 'between labels; lower is harder',
    'motion_dynamics': 'consecutive frames; higher is harder',
}


def plot_shifts(shifts: Mapping[str, DomainShift], output_path: Path) -> None:
    """Save one panel per measure, with one bar per dataset, sorted by zero-shot accuracy."""
    sorted_shifts = sorted(shifts.items(), key=lambda item: item[1].top1)
    names = [resolve_fonts(f'{name} (top-1 {shift.top1:.1f})') for name, shift in sorted_shifts]
    figure = Figure(figsize=(13, 1.5 + 0.4 * len(shifts)), layout='constrained')
    panels = figure.subplots(1, len(MEASURE_DESCRIPTIONS), sharey=True)
    for axes, (measure, description) in zip(panels, MEASURE_DESCRIPTIONS.items(), strict=True):
        bars = axes.barh(
            range(len(sorted_shifts)), [getattr(shift, measure) for _, shift in sorted_shifts]
        )
        axes.bar_label(bars, fmt='%.3f', padding=2)
        axes.set_title(f'{measure.replace("_", " ").capitalize()}\n{description}', fontsize=10)
        axes.set_xlabel('cosine distance')
        axes.margins(x=0.25)
    panels[0].set_yticks(range(len(sorted_shifts)), [text for text, _ in names], parse_math=False)
    for label, (_, families) in zip(panels[0].get_yticklabels(), names, strict=True):
        label.set_family(families)
    with atomic_path(output_path) as temporary_path:
        figure.savefig(temporary_path, format=output_path.suffix[1:].lower(), dpi=120)
