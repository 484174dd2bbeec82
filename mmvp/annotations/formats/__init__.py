"""Readers of the annotation formats."""
