"""Formatting of class names, file names, counts and timestamps for display."""

import regex

from mmvp.annotations.types import BACKGROUND, normalize_class_name

# Control characters, surrogates from non-UTF-8 file names, and bidirectional overrides.
_UNPRINTABLE = regex.compile(r'[\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069]')


def sanitize_text(text: str) -> str:
    return _UNPRINTABLE.sub('\N{REPLACEMENT CHARACTER}', text)


def format_class_name(name: str) -> str:
    return '(none of these)' if normalize_class_name(name) == BACKGROUND else name


def format_count(count: int, noun: str) -> str:
    return f'{count:,} {noun}' + ('' if count == 1 else 'es' if noun.endswith('s') else 's')


def truncate_middle(text: str, max_length: int) -> str:
    """Keep `max_length` graphemes from both ends, since long names often differ in the suffix."""
    graphemes = regex.findall(r'\X', text)
    if len(graphemes) <= max_length:
        return text
    suffix_length = (max_length - 1) // 3
    return ''.join(
        [
            *graphemes[: max_length - 1 - suffix_length],
            '…',
            *graphemes[len(graphemes) - suffix_length :],
        ]
    )


def format_timestamp(seconds: float) -> str:
    """Return `3.25 s` below one minute, otherwise `1:03.25` or `1:01:03.25`."""
    minutes, seconds = divmod(round(seconds, 2), 60)
    if not minutes:
        return f'{seconds:.2f} s'
    hours, minutes = divmod(int(minutes), 60)
    return f'{hours}:{minutes:02d}:{seconds:05.2f}' if hours else f'{minutes}:{seconds:05.2f}'
