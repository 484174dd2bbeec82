"""Closed-form late fusion of text, appearance and motion classifiers. See docs/auto.md."""
