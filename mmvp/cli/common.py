import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mmvp.errors import InputError

INTERRUPTED = 130  # The exit status after SIGINT.
_MARKDOWN_SYNTAX = re.compile(r'[\\|<*`[]')


@contextmanager
def report_input_errors() -> Iterator[None]:
    """Exit with a message, and no traceback, on an error that the user can correct."""
    try:
        yield
    except InputError as error:
        # An error from a data loader's worker has that worker's traceback before its message.
        prefix = f'{InputError.__module__}.{type(error).__name__}: '
        lines = [f'error: {line}' for line in str(error).strip().rpartition(prefix)[2].splitlines()]
        sys.exit('\n'.join([*lines, *getattr(error, '__notes__', [])]))
    except ModuleNotFoundError as error:
        sys.exit(f'error: the required module {error.name} is not installed: see docs/install.md')
    except BrokenPipeError:  # The consumer, such as `head`, has closed the pipe.
        sys.exit(1)
    except OSError as error:
        sys.exit(f'error: {error}')
    except KeyboardInterrupt as error:
        sys.stderr.writelines(f'{note}\n' for note in getattr(error, '__notes__', []))
        sys.exit(INTERRUPTED)


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'{text!r} is not an integer of at least 1')
    return int(text)


def parse_seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f'{text!r} is not an integer from 0 to 2**31 - 1')
    return int(text)


def add_backbone_argument(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    parser.add_argument(
        '--backbone',
        metavar='NAME',
        help='an open_clip name such as ViT-B-32, or NAME:TAG, NAME:FILE',
    )


def format_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table with aligned columns and escaped cells."""
    lines = [
        [_MARKDOWN_SYNTAX.sub(r'\\\g<0>', ' '.join(c.split())) for c in row]
        for row in (columns, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ['-' * width for width in widths])
    padded_lines = (' | '.join(map(str.ljust, line, widths)) for line in lines)
    return '\n'.join(f'| {line} |' for line in padded_lines)
