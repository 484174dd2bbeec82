"""Annotation types, file formats and validation. Imports no torch."""
