"""The table reader of all formats: header and delimiter detection, and cells by column name."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mmvp.annotations.text import DELIMITERS, Line
from mmvp.errors import InputError

_MAX_HEADER_INDEX = 10


class Column(NamedTuple):
    """`synonyms` is a regular expression for the other names that a header may use."""

    name: str
    synonyms: str | None = None
    required: bool = True

    def find_indices(self, header: Sequence[str]) -> list[int]:
        """Return the matching cells. Synonyms count only if the header lacks `name` itself."""
        has_name = self.name in map(str.lower, header)
        pattern = rf'{self.name}([ ._]*\d+)?' if has_name or not self.synonyms else self.synonyms
        return [index for index, cell in enumerate(header) if re.fullmatch(pattern, cell, re.I)]


@dataclass(frozen=True)
class Table:
    """Data rows, and each column's index. Without a header `column_indices` is empty."""

    columns: Sequence[Column]
    rows: list[Line]
    delimiter: str
    header: Sequence[str] = ()
    column_indices: Mapping[str, int] = field(default_factory=dict)

    def read_cells(self, row: Line) -> list[str]:
        """Return a cell per column, in the order of `columns`; '' for an absent optional one."""
        cells = dict(enumerate(row.split_cells(self.delimiter)))
        column_count = len(self.header) or len(self.columns)
        if any(cell for index, cell in cells.items() if index >= column_count):
            raise row.make_error(
                f'expected {column_count} columns, found {len(cells)}; '
                f'quote each cell that contains {self.delimiter!r}'
            )
        values = []
        for index, column in enumerate(self.columns):
            value = cells.get(
                self.column_indices.get(column.name, -1) if self.header else index, ''
            )
            if column.required and not value:
                raise row.make_error(f'the column {column.name!r} is empty')
            check_no_error_value(row, value)
            values.append(value)
        return values


def parse_table(
    lines: list[Line],
    columns: Sequence[Column],
    is_data_row: Callable[[list[str]], bool] | None = None,
    require_header: bool = False,
) -> Table:
    """Find the header and the delimiter, and drop any title above the header.

    `is_data_row` recognizes cells that can be neither a title nor a header. It also selects the
    delimiter of a table without a header. With `require_header`, the first line must be such a
    row unless a header precedes it.
    """
    first_row_index, row_delimiter = next(
        (
            (index, delimiter)
            for index, line in enumerate(lines[:_MAX_HEADER_INDEX])
            for delimiter in DELIMITERS
            if is_data_row and is_data_row(line.split_cells(delimiter))
        ),
        (None, ','),
    )
    index, delimiter = _find_header(lines, columns, first_row_index)
    if index is None and (first_row_index == 0 or not require_header):
        rows = _join_multiline_rows(lines, row_delimiter) if require_header else lines
        return Table(columns, rows, row_delimiter)
    header_line, *rows = lines[index or 0 :]
    if delimiter != ' ':
        header_line, *rows = _join_multiline_rows([header_line, *rows], delimiter)
    rows = [row for row in rows if row.text != header_line.text]  # Skip repeated headers.
    header = header_line.split_cells(delimiter)
    while header and not header[-1]:
        header.pop()
    is_positional = not require_header and (delimiter == ' ' or len(header) == 1)
    column_indices = {} if is_positional else _resolve_columns(header_line, header, columns)
    if not rows:
        raise InputError(f'{header_line.path} has a header but no rows')
    return Table(columns, rows, delimiter, () if is_positional else header, column_indices)


def match_cells(line: Line, delimiters: str, *patterns: str) -> list[str] | None:
    """Split a headerless row by the first delimiter that yields one matching cell per pattern.

    Space-delimited cells may contain unquoted spaces, so there the patterns locate the boundaries.
    """
    line = line.strip_padding()
    for delimiter in delimiters:
        if delimiter != ' ':
            cells = line.split_cells(delimiter)
            if len(cells) == len(patterns) and all(map(re.fullmatch, patterns, cells)):
                return cells
        elif match := re.fullmatch(r'\s+'.join(f'"?({cell})"?' for cell in patterns), line.text):
            return [cell.strip().strip('"') for cell in match.groups()]
    return None


def check_no_error_value(line: Line, cell: str) -> None:
    """Reject spreadsheet error values in any locale, such as #N/A, #WERT!, Err:502 and ####."""
    is_error_code = cell.isupper() and re.fullmatch(r'#[¡¿]?[^\W\d][\w/]*[!?]?', cell)
    if is_error_code or re.fullmatch(r'#+|Err:\d+', cell):
        raise line.make_error(f'{cell!r} is a spreadsheet error value; correct the cell')


def _find_header(
    lines: list[Line], columns: Sequence[Column], first_row_index: int | None
) -> tuple[int | None, str]:
    """Return the index and delimiter of the line that names most columns; the last wins a tie."""
    required_count = sum(column.required for column in columns)
    candidates: dict[tuple[int, int], str] = {}
    for index, line in enumerate(lines[:_MAX_HEADER_INDEX][:first_row_index]):
        for delimiter in DELIMITERS + ' ':
            cells = list(filter(None, line.split_cells(delimiter)))
            matches = [column.find_indices(cells) for column in columns]
            match_count = min(sum(map(bool, matches)), len(set().union(*matches)))
            # A data row such as `video action` matches two columns too, so position decides.
            is_plausible = not any(map(str.isdecimal, cells)) and (
                index in (0, (first_row_index or 0) - 1) or (first_row_index and delimiter != ' ')
            )
            min_count = 1 if required_count == 1 and delimiter != ' ' else 2
            if match_count >= (min_count if is_plausible else 3):
                candidates.setdefault((match_count, index), delimiter)
    return (max(candidates)[1], candidates[max(candidates)]) if candidates else (None, ',')


def _resolve_columns(line: Line, header: list[str], columns: Sequence[Column]) -> dict[str, int]:
    column_indices = {}
    for column in columns:
        indices = column.find_indices(header)
        if len(indices) > 1:
            names = ', '.join(f'{header[index]!r} (column {index + 1})' for index in indices)
            raise line.make_error(
                f'the {column.name} column is ambiguous: {names}; '
                f'name one {column.name!r} and remove or rename the others'
            )
        if indices:
            column_indices[column.name] = indices[0]
        elif column.required:
            expected = ', '.join(column.name for column in columns if column.required)
            raise line.make_error(f'no {column.name} column; expected the columns {expected}')
    return column_indices


def _join_multiline_rows(lines: list[Line], delimiter: str) -> list[Line]:
    """Return one line per row, where quoted cells contain line breaks."""
    texts = [line.text for line in lines]
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 0
    try:
        for _ in reader:
            row_texts = texts[start : reader.line_num]
            if len(row_texts) > 1:  # Otherwise an unbalanced quote would consume the next rows.
                list(csv.reader(row_texts, reader.dialect, strict=True))
            rows.append(lines[start]._replace(text=' '.join(row_texts)))
            start = reader.line_num
    except csv.Error as error:
        raise lines[start].make_error('a quotation mark is not closed') from error
    return rows
