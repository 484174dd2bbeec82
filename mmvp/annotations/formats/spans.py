"""Annotation tables: a row of video, start, end, label and optional group per time span."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mmvp.annotations.formats.classes import check_class_name
from mmvp.annotations.table import Column, Table, parse_table
from mmvp.annotations.text import Line, read_lines
from mmvp.annotations.types import clean_class_name
from mmvp.errors import InputError

_UNIT = r'([ _]?(time|sec(ond)?s?|s|\(.*\)|\[.*\]))*'
_COLUMNS = (
    Column('video', r'(video|file|path|recording)([ _]?(name|path|file))?'),
    Column('start', f'(start|begin|from){_UNIT}'),
    Column('end', f'(end|stop|to){_UNIT}'),
    Column('label', 'label|class|action|activity'),
    Column('group', r'(group|scene|person|subject)([ _]?(id|name))?', required=False),
)
_SECONDS_HEADER = r'[^(\[]*([(\[](in )?(s|sec(ond)?s?\.?|(h+:)?m+:ss(\.\w+)?)[)\]])?[^(\[]*'
_TIME = re.compile(r'(?:(?:(\d{1,6}):)?(\d{1,6}):)?(\d{1,9}(?:[.,]\d*)?|[.,]\d+)', re.ASCII)
_AMBIGUOUS_NUMBER = re.compile(r'[1-9]\d{0,2}([.,])\d{3}')


class SpanRow(NamedTuple):
    """`video` is the cell's text, and `path` resolves it against the table's directory."""

    line: Line
    video: str
    path: Path
    start: float
    end: float
    label: str
    group: str | None


def read_span_table(path: Path) -> tuple[list[SpanRow], list[str]]:
    """Return the valid rows, and an error message for each invalid row."""
    table = parse_table(read_lines(path), _COLUMNS, _has_time_cells, require_header=True)
    for index in table.column_indices.values():
        if not re.fullmatch(_SECONDS_HEADER, name := table.header[index], re.IGNORECASE):
            raise InputError(f'{path}: the column {name!r} must be in seconds or h:mm:ss')
    decimal_marks = _find_decimal_marks(table)
    rows, errors = [], []
    for line in table.rows:
        try:
            rows.append(_parse_row(line, table.read_cells(line), decimal_marks))
        except InputError as error:
            errors.append(str(error))
    return rows, errors


def parse_time(line: Line, cell: str) -> float:
    """Convert seconds, m:ss or h:mm:ss, with a decimal point or comma, to seconds."""
    if not (match := _TIME.fullmatch(cell)):
        raise line.make_error(f'{cell!r} is not a time; write seconds or h:mm:ss')
    parts = [float(part.replace(',', '.')) for part in match.groups() if part is not None]
    if any(part >= 60 for part in parts[1:]):
        raise line.make_error(f'{cell!r} is not a time: minutes and seconds must be below 60')
    # Round to microseconds, so that 1:05.1 equals 65.1.
    return round(math.fsum(part * 60**power for power, part in enumerate(parts[::-1])), 6)


def _has_time_cells(cells: list[str]) -> bool:
    is_time = [bool(_TIME.fullmatch(cell)) for cell in cells]
    return len(cells) >= 4 and (sum(is_time) >= 2 or (any(is_time[1:3]) and all(cells[:4])))


def _find_decimal_marks(table: Table) -> set[str]:
    """Return the decimal marks of the unambiguous times, or else the delimiter's default mark."""
    marks: set[str] = set()
    for line in table.rows:
        with suppress(InputError):  # `read_span_table` reports invalid rows.
            for cell in table.read_cells(line)[1:3]:
                if _TIME.fullmatch(cell) and not _AMBIGUOUS_NUMBER.fullmatch(cell):
                    marks |= set(cell) & {'.', ','}
    return marks or {',' if table.delimiter == ';' else '.'}


def _parse_row(line: Line, cells: list[str], decimal_marks: set[str]) -> SpanRow:
    video, *times, label, group = cells
    for cell in times:
        if (match := _AMBIGUOUS_NUMBER.fullmatch(cell)) and decimal_marks != {match[1]}:
            raise line.make_error(
                f'the {match[1]!r} in {cell!r} may mark decimals or thousands; '
                f'write {cell}0 or {cell.replace(match[1], "")}'
            )
    start, end = (parse_time(line, cell) for cell in times)
    if end <= start:
        raise line.make_error(f'the end, {times[1]}, is not after the start, {times[0]}')
    video, label = video.replace('\\', '/'), clean_class_name(label)
    check_class_name(line, label)
    return SpanRow(line, video, line.path.parent / video, start, end, label, group or None)
