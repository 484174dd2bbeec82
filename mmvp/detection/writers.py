"""Output formats for segments."""

import csv
import html
import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path

from mmvp import PathLike
from mmvp.detection.decoding import Segment
from mmvp.file_utils import check_output_path, write_text


def format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f'{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}'


def format_text(segments: Sequence[Segment]) -> str:
    return ''.join(
        f'{format_timestamp(s.start)} {format_timestamp(s.end)} {" ".join(s.label.split())} '
        f'{s.score:.0%}\n'
        for s in segments
    )


def format_json_lines(segments: Sequence[Segment]) -> str:
    return ''.join(f'{json.dumps(asdict(segment))}\n' for segment in segments)


def format_json(segments: Sequence[Segment]) -> str:
    return json.dumps([asdict(segment) for segment in segments], indent=1) + '\n'


def format_csv(segments: Sequence[Segment]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator='\n')
    writer.writerow(['start', 'end', 'label', 'score'])
    for s in segments:
        is_formula = s.label.lstrip().startswith(('=', '+', '-', '@'))  # Prevents CSV injection.
        writer.writerow([s.start, s.end, "'" * is_formula + s.label, s.score])
    return buffer.getvalue()


def format_webvtt(segments: Sequence[Segment]) -> str:
    return 'WEBVTT - mmvp scan\n' + ''.join(
        f'\n{format_timestamp(s.start)} --> {format_timestamp(s.end)}\n'
        f'{html.escape(" ".join(s.label.split()), quote=False)}\n'
        for s in segments
    )


FORMATTERS: dict[str, Callable[[Sequence[Segment]], str]] = {
    '.csv': format_csv,
    '.vtt': format_webvtt,
    '.json': format_json,
    '.jsonl': format_json_lines,
    '.txt': format_text,
}


@contextmanager
def collect_segments(output_path: PathLike | None, overwrite: bool) -> Iterator[list[Segment]]:
    """Validate `output_path`, yield a list to fill, and save it.

    After an exception, the segments go to a new file with `.incomplete` in its name.
    """
    segments: list[Segment] = []
    if output_path is None:
        yield segments
        return
    path = check_output_path(output_path, FORMATTERS, overwrite)
    format_segments = FORMATTERS[path.suffix.lower()]
    try:
        yield segments
    except BaseException as error:
        if segments:
            partial_path = _find_unused_path(path)
            write_text(partial_path, format_segments(segments))
            error.add_note(f'The segments detected so far are in {partial_path}.')
        raise
    write_text(path, format_segments(segments))


def _find_unused_path(path: Path) -> Path:
    paths = (path.with_stem(f'{path.stem}.incomplete{f"-{n}" * (n > 1)}') for n in count(1))
    return next(candidate for candidate in paths if not candidate.resolve().exists())
