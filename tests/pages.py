"""An HTML parser for assertions on the report."""

import base64
from html.parser import HTMLParser
from io import BytesIO

import numpy as np
from PIL import Image


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self._raw_text = html, ''
        self.tags, self.urls, self.tooltips, self.rows = [], [], [], []
        self._in_cell = False
        self.feed(html)

    @property
    def text(self):
        """The text with whitespace collapsed, as a browser renders it."""
        return ' '.join(self._raw_text.split())

    @property
    def images(self):
        files = (base64.b64decode(url.partition(',')[2]) for url in self.urls)
        return [np.asarray(Image.open(BytesIO(file))) for file in files]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))
        self.urls += [value for name, value in attributes if name in ('src', 'href')]
        self.tooltips += [value for name, value in attributes if name == 'title']
        if tag == 'tr':
            self.rows.append([])
        elif tag in ('td', 'th'):
            self.rows[-1].append('')
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ('td', 'th')

    def handle_data(self, data):
        self._raw_text += data
        if self._in_cell:
            self.rows[-1][-1] += data
