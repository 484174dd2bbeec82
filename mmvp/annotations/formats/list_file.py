"""MMAction2's list files: `path label` for videos, `directory frames label` for raw frames."""

import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from mmvp.annotations.formats.classes import (
    CLASS_ID_PATTERN,
    ClassIndex,
    check_class_name,
    parse_class_id,
    read_label_file,
)
from mmvp.annotations.formats.names import make_unique_clip_names
from mmvp.annotations.table import Column, check_no_error_value, match_cells, parse_table
from mmvp.annotations.text import DELIMITERS, Line, read_lines
from mmvp.annotations.types import Annotations, Clip, Subset, merge_class_names
from mmvp.errors import InputError
from mmvp.video import VIDEO_SUFFIXES

_DEFAULT_LABEL_FILE = 'labels.txt'
_LABEL_NAME = r'[^\d/\\]*(label|class|categor|action|activity|target)[^\d/\\]*'
_COLUMNS = (
    Column('path', rf'(?!{_LABEL_NAME})[^\d/\\]*(path|file|dir|folder|video|clip|name)[^\d/\\]*'),
    Column('label', _LABEL_NAME),
)
_TIME_COLUMN = Column('start', r'(.*[ _])?(start|end|stop)([ _].*)?')
_SUFFIX = '(?i:' + '|'.join(map(re.escape, sorted(VIDEO_SUFFIXES))) + ')'
_DIRECTORY = rf'(?!.*{_SUFFIX}"?[{DELIMITERS} ])(?!.*{_SUFFIX}$).+'
_NO_DELIMITER = f'[^{DELIMITERS}]+'
# Delimiters and cell patterns of a headerless row, in order of precedence. Paths may contain any
# delimiter, so the video suffix or the frame count marks the end of the path.
_ROW_LAYOUTS = (
    (DELIMITERS + ' ', f'.+{_SUFFIX}', '.+'),
    ('\t', _DIRECTORY, r'\d+', '.+'),
    ('\t', _DIRECTORY, '.+'),
    (' ;,', _DIRECTORY, r'\d+', _NO_DELIMITER),
    (';,', _DIRECTORY, r'\d+', '[^"]+'),
    (';,', _DIRECTORY, '.+'),
    (' ', _NO_DELIMITER, rf'[^\s{DELIMITERS}]+'),
)


class _Row(NamedTuple):
    line: Line
    path: str
    label: str


def read_subset(
    root: Path,
    subset: Subset,
    *,
    ann_file: str | Path | None = None,
    label_file: str | Path | None = None,
    video_dir: str | Path = '',
) -> Annotations:
    rows = _read_rows(root / (ann_file or f'{subset}.txt'))
    if label_file or (root / _DEFAULT_LABEL_FILE).exists():
        classes = read_label_file(root / (label_file or _DEFAULT_LABEL_FILE))
    else:
        for row in rows:
            check_class_name(row.line, row.label)
        class_names = merge_class_names([row.label for row in rows], rows[0].line.path).values()
        classes = ClassIndex((rows[0].line, *entry) for entry in enumerate(class_names))
    names = make_unique_clip_names([row.path for row in rows])
    clips = tuple(
        Clip(name, root / video_dir / row.path, _get_label(row, classes))
        for name, row in zip(names, rows, strict=True)
    )
    return Annotations(classes.names, clips)


def _read_rows(list_path: Path) -> list[_Row]:
    table = parse_table(read_lines(list_path), _COLUMNS, _has_video_cell)
    if indices := _TIME_COLUMN.find_indices(table.header):
        raise InputError(
            f'{list_path} has the column {table.header[indices[0]]!r}, but a list file contains '
            "whole clips; use the format 'sources' for time spans"
        )
    rows: dict[str, _Row] = {}
    for line in table.rows:
        path, label = table.read_cells(line) if table.header else _split_headerless_row(line)
        path = posixpath.normpath(path.replace('\\', '/'))
        if path in rows:
            raise line.make_error(f'{path} is already listed on line {rows[path].line.number}')
        rows[path] = _Row(line, path, label)
    return list(rows.values())


def _has_video_cell(cells: list[str]) -> bool:
    return any(re.search(rf'{_SUFFIX}\b', cell) for cell in cells)


def _split_headerless_row(line: Line) -> list[str]:
    cells = next(filter(None, (match_cells(line, *layout) for layout in _ROW_LAYOUTS)), None)
    if not cells or not all(cells) or re.search(f'{_SUFFIX}$', cells[-1]):
        raise line.make_error(
            f"expected 'path label' or 'directory frames label', found {line.text[:200]!r}"
        )
    for cell in cells:
        check_no_error_value(line, cell)
    return [cells[0], cells[-1]]  # The video reader counts the frames itself.


def _get_label(row: _Row, classes: ClassIndex) -> int:
    if re.fullmatch(CLASS_ID_PATTERN, row.label):
        return classes.get_label_by_id(parse_class_id(row.line, row.label), row.line)
    return classes.get_label_by_name(row.label, row.line)
