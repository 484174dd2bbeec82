"""Class IDs and names, and the label files that list them."""

import re
from collections.abc import Iterable
from pathlib import Path

from mmvp.annotations.table import Column, check_no_error_value, match_cells, parse_table
from mmvp.annotations.text import DELIMITERS, Line, read_lines
from mmvp.annotations.types import (
    MAX_CLASSES,
    check_class_count,
    clean_class_name,
    normalize_class_name,
)
from mmvp.errors import InputError

# Spreadsheets may save 3 as 3.0, but 3.000 may mean 3000.
CLASS_ID_PATTERN = r'\d+(?:\.(?!000\b)0+)?'
_COLUMNS = (
    Column('id', r'((class|label)[ _]?)?(id|index|idx|number)', required=False),
    Column('name', r'((class|label)[ _]?)?names?|labels?|class(es)?|category'),
)

ClassEntry = tuple[Line, int, str]


class ClassIndex:
    """Built from (line, ID, name) entries. Labels count from 0 in the order of the IDs."""

    def __init__(self, entries: Iterable[ClassEntry]) -> None:
        self._labels_by_id: dict[int, int] = {}
        self._labels_by_name: dict[str, int] = {}
        entries = sorted(entries, key=lambda entry: entry[1])
        self._path = entries[0][0].path
        check_class_count(len(entries), self._path)
        for label, (line, class_id, name) in enumerate(entries):
            check_no_error_value(line, name)
            if self._labels_by_id.setdefault(class_id, label) != label:
                raise line.make_error(f'the class ID {class_id} is used twice')
            first_label = self._labels_by_name.setdefault(normalize_class_name(name), label)
            if first_label != label:
                first_name = entries[first_label][2]
                raise line.make_error(f'the class {name!r} is already listed as {first_name!r}')
        self.names = tuple(clean_class_name(name) for _, _, name in entries)

    def get_label_by_id(self, class_id: int, line: Line) -> int:
        if class_id not in self._labels_by_id:
            raise line.make_error(
                f'there is no class {class_id} in {self._path}, '
                f'whose IDs range from {min(self._labels_by_id)} to {max(self._labels_by_id)}'
            )
        return self._labels_by_id[class_id]

    def get_label_by_name(self, name: str, line: Line) -> int:
        if (label := self._labels_by_name.get(normalize_class_name(name))) is None:
            raise line.make_error(f'there is no class {name!r} in {self._path}')
        return label


def parse_class_id(line: Line, cell: str) -> int:
    if not re.fullmatch(CLASS_ID_PATTERN, cell):
        raise line.make_error(f'expected a class ID, found {cell!r}')
    return int(cell.partition('.')[0])


def check_class_name(line: Line, label: str) -> None:
    """Reject a label that cannot define a class: a number, or a marker of a missing value."""
    if not any(map(str.isalpha, label)) or re.fullmatch('(?i:n/a|nan|<na>)|NA', label):
        raise line.make_error(
            f'the label {label!r} is not a class name; write the action in words, '
            'or in a list file map IDs to names with label_file'
        )


def read_label_file(path: Path) -> ClassIndex:
    """Read a label file. If it has no ID column, each class ID is its 0-based row index."""
    table = parse_table(read_lines(path, max_lines=2 * MAX_CLASSES), _COLUMNS, _has_id_cell)
    entries = [] if table.header else _parse_headerless_rows(table.rows)
    for index, row in enumerate(table.rows if table.header else ()):
        class_id, name = table.read_cells(row)
        has_ids = 'id' in table.column_indices
        entries.append((row, parse_class_id(row, class_id) if has_ids else index, name))
    classes = ClassIndex(entries)
    if all(name.isdecimal() for name in classes.names):
        raise InputError(f'{path} contains numbers but no class names')
    return classes


def _has_id_cell(cells: list[str]) -> bool:
    """Test for an ID in a separate first or last column, unlike that in `3 point shot`."""
    cells = list(filter(None, cells))
    return len(cells) > 1 and any(re.fullmatch(CLASS_ID_PATTERN, cells[index]) for index in (0, -1))


def _parse_headerless_rows(rows: list[Line]) -> list[ClassEntry]:
    id_count = sum(
        any(_has_id_cell(row.split_cells(delimiter)) for delimiter in DELIMITERS) for row in rows
    )
    if 2 * id_count >= len(rows):
        is_id_first = any(match_cells(row, DELIMITERS, CLASS_ID_PATTERN, '.+') for row in rows)
        return [_parse_delimited_row(row, is_id_first) for row in rows]
    # A space also follows the number in `3 point shot`, so space-delimited IDs must be consecutive.
    entries = [
        (row, parse_class_id(row, cells[0]), cells[1])
        for row in rows
        if (cells := match_cells(row, ' ', CLASS_ID_PATTERN, '.+'))
    ]
    class_ids = [class_id for _, class_id, _ in entries]
    if any(class_ids == list(range(first_id, first_id + len(rows))) for first_id in (0, 1)):
        return entries
    return [(row, index, _parse_name(row.strip_padding())) for index, row in enumerate(rows)]


def _parse_delimited_row(row: Line, is_id_first: bool) -> ClassEntry:
    step = 1 if is_id_first else -1
    if not (cells := match_cells(row, DELIMITERS, *(CLASS_ID_PATTERN, '.+')[::step])):
        raise row.make_error(f'expected an ID and a class name, found {row.text!r}')
    class_id, name = cells[::step]
    return row, parse_class_id(row, class_id), name


def _parse_name(row: Line) -> str:
    """Return the class name: the whole row if it is unquoted, otherwise its only CSV cell."""
    if not row.text.startswith('"'):
        return row.text
    if any(len(row.split_cells(delimiter)) > 1 for delimiter in DELIMITERS):
        raise row.make_error(f'expected one class name, found {row.text!r}')
    return row.split_cells(',')[0]
