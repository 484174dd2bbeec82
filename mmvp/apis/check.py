"""`mmvp check`: validates clip directories and annotation tables without loading a model."""

from mmvp.annotations.formats.folder import find_subsets
from mmvp.annotations.types import Annotations
from mmvp.annotations.validation import ValidationResult, validate_clips
from mmvp.datasets.sources import Sources, list_sources, read_sources
from mmvp.progress import ProgressCallback


def check_sources(
    sources: Sources, fully_annotated: bool = False, progress: ProgressCallback | None = None
) -> tuple[dict[str, Annotations], ValidationResult]:
    """Decode every clip. Returns the subsets ('train' and 'test', or 'clips') and the result."""
    subsets = {path: find_subsets(path) if path.is_dir() else {} for path in list_sources(sources)}
    test_paths = [path for path in subsets if 'test' in subsets[path]]
    train_paths = [path for path in subsets if 'train' in subsets[path] or path not in test_paths]
    train = read_sources(
        train_paths or test_paths, 'train' if train_paths else 'test', fully_annotated
    )
    if not (train_paths and test_paths):
        return {'clips': train}, validate_clips(train, (), progress, decode=True)
    test = read_sources(test_paths, 'test').with_classes(train.classes)
    return {'train': train, 'test': test}, validate_clips(train, test.clips, progress, decode=True)
