"""The family list for Matplotlib's per-glyph font fallback."""

import logging
import unicodedata
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from mmvp.visualization.text import sanitize_text

DEFAULT_FAMILY = 'DejaVu Sans'  # Bundled with Matplotlib


def resolve_fonts(text: str) -> tuple[str, list[str]]:
    """Return `text`, with the characters that no font has escaped, and the families to draw it."""
    text = unicodedata.normalize('NFC', sanitize_text(text))  # macOS stores names decomposed.
    missing_chars = frozenset(text) - _read_charset(font_manager.findfont(DEFAULT_FAMILY))
    families, missing_chars = _find_fallback_families(missing_chars)
    return ''.join(ascii(c)[1:-1] if c in missing_chars else c for c in text), [
        DEFAULT_FAMILY,
        *families,
    ]


@cache
def _find_fallback_families(missing_chars: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    # Matplotlib's cached font list omits fonts that were installed after its first run.
    paths, families = font_manager.findSystemFonts() if missing_chars else [], []
    for path in sorted(
        paths, key=lambda p: (len(missing_chars - _read_charset(p)), 'Sans' not in p, p)
    ):
        if missing_chars & _read_charset(path):
            font_manager.fontManager.addfont(path)
            families.append(FT2Font(path).family_name)
            missing_chars -= _read_charset(path)
    if missing_chars:
        message = 'No installed font has %a, so it is escaped. Install a font such as Noto Sans.'
        logging.getLogger(__name__).warning(message, ''.join(sorted(missing_chars)))
    return families, missing_chars


@cache
def _read_charset(path: str) -> frozenset[str]:
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):
        return frozenset()
    # Agg cannot draw bitmap emoji, and a last-resort font has only placeholder glyphs.
    is_usable = font.scalable and 'lastresort' not in font.family_name.replace(' ', '').lower()
    return frozenset(map(chr, font.get_charmap() if is_usable else ()))
