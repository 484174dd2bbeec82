"""Temporal action detection in long recordings; see docs/long-recordings.md."""
