"""Annotation text files as numbered lines, so that every error names its file and line."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mmvp.errors import InputError

MAX_MEGABYTES = 128
MAX_LINES = 2_000_000
MAX_LINE_LENGTH = 4096
# In order of precedence: names contain commas more often than tabs.
DELIMITERS = '\t;,'


class Line(NamedTuple):
    path: Path
    number: int
    text: str

    def make_error(self, cause: str) -> InputError:
        return InputError(f'{self.path}, line {self.number}: {cause}')

    def match_groups(self, pattern: str, example: str) -> tuple[str, ...]:
        """Return the groups of `pattern`, which must match the whole line."""
        match = re.fullmatch(pattern, self.text.strip())
        if not match:
            raise self.make_error(f'expected a line like {example!r}, found {self.text[:200]!r}')
        return match.groups()

    def strip_padding(self) -> 'Line':
        """Remove the leading and trailing empty cells that spreadsheets write."""
        return self._replace(text=self.text.strip(DELIMITERS + ' ').strip())

    def split_cells(self, delimiter: str) -> list[str]:
        try:
            cells = next(csv.reader([self.text], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise self.make_error(str(error)) from error
        return [cell.strip() for cell in cells]


def read_text(path: Path) -> str:
    """Read UTF-8, with or without a byte-order mark, within the size limits."""
    encoding_error = f'{path} is not UTF-8 text; save it as UTF-8 (in Excel, as "CSV UTF-8")'
    try:
        with path.open('rb') as file:
            data = file.read(MAX_MEGABYTES * 2**20 + 1)  # A pipe or a device reports no size.
        if len(data) > MAX_MEGABYTES * 2**20:
            raise InputError(f'{path} exceeds the limit of {MAX_MEGABYTES} MB')
        text = io.TextIOWrapper(io.BytesIO(data), encoding='utf-8-sig').read()
    except UnicodeDecodeError as error:
        raise InputError(encoding_error) from error
    except OSError as error:
        raise InputError(f'cannot read {path}: {error.strerror}') from error
    if '\0' in text:  # Binary data, or UTF-16 without a byte-order mark.
        raise InputError(encoding_error)
    if text.count('\n') > MAX_LINES:
        raise InputError(f'{path} exceeds the limit of {MAX_LINES:,} lines')
    return text


def read_lines(path: Path, max_lines: int = MAX_LINES) -> list[Line]:
    """Return the lines that have a non-empty cell. An empty file is an error."""
    non_empty_lines = (
        Line(path, number, text)
        for number, text in enumerate(read_text(path).split('\n'), start=1)
        if text.replace('""', '').strip(DELIMITERS + ' ').strip()
    )
    lines = list(islice(non_empty_lines, max_lines))
    if next(non_empty_lines, None):
        raise InputError(f'{path} exceeds the limit of {max_lines:,} lines')
    if lines and re.fullmatch(f'"?sep=[{DELIMITERS}]"?', lines[0].text):  # Excel's directive.
        del lines[0]
    if not lines:
        raise InputError(f'{path} is empty')
    if line := next((line for line in lines if len(line.text) > MAX_LINE_LENGTH), None):
        raise line.make_error(f'the line exceeds the limit of {MAX_LINE_LENGTH} characters')
    return lines
