"""Class names as words for text prompts."""

from collections.abc import Sequence

import regex

from mmvp.annotations.types import check_class_count
from mmvp.errors import InputError

_WORD_BOUNDARY = regex.compile(r'[_-]|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})')


def split_label_words(name: str) -> str:
    """Convert `ApplyEyeMakeup` to "apply eye makeup", and `brush_hair` to "brush hair"."""
    return ' '.join(_WORD_BOUNDARY.sub(' ', name).lower().split())


def split_distinct_labels(classes: Sequence[str]) -> list[str]:
    """Split each class name into words. Two classes with the same words are an error."""
    check_class_count(len(classes), 'the list of labels')
    names_by_words: dict[str, str] = {}
    for name in classes:
        words = split_label_words(name)
        if words in names_by_words:
            raise InputError(
                f'the classes {names_by_words[words]!r} and {name!r} both read {words!r}'
            )
        names_by_words[words] = name
    return list(names_by_words)
