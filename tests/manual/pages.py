"""Parses the code blocks, links and anchors of a Markdown page."""

import re
from collections import Counter
from textwrap import dedent
from typing import NamedTuple

FENCE = re.compile(r'^( *)```(\w*)[^\n]*\n(.*?)^\1```$', re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    code: str
    line: int
    file: str | None
    is_runnable: bool


def parse_blocks(text):
    blocks, previous_block_end = [], 0
    for fence in FENCE.finditer(text):
        language, code = fence[2], dedent(fence[3])
        paragraph = text[previous_block_end : fence.start()].strip().rpartition('\n\n')[2]
        previous_block_end = fence.end()
        names = []
        if language == 'python':
            names = re.findall(r'\A# (\S+\.py)\n', code)
        elif language == 'csv':
            csv_names = re.findall(r'`([^`\s]+\.csv)`', paragraph)
            names = csv_names[-1:] or re.findall(r'[\w./-]+\.csv', text[previous_block_end:])
        line_number = text.count('\n', 0, fence.start()) + 2
        is_runnable = '<!-- not run' not in paragraph
        blocks.append(Block(language, code, line_number, names[0] if names else None, is_runnable))
    return blocks


def find_links(text):
    """Return the path and anchor of each relative link or image."""
    prose = re.sub(r'`[^`]*`', '', FENCE.sub('', text))
    targets = re.findall(r'\]\(([^)\s]+)', prose)
    return [target.partition('#')[::2] for target in targets if '://' not in target]


def find_anchors(text):
    """Return the heading anchors that GitHub generates."""
    headings = re.findall(r'^#+ (.+)', FENCE.sub('', text), re.MULTILINE)
    counts = Counter(
        re.sub(r'[^\w -]', '', heading.lower()).replace(' ', '-') for heading in headings
    )
    duplicate_anchors = {
        f'{name}-{index}' for name, count in counts.items() for index in range(1, count)
    }
    return counts.keys() | duplicate_anchors
