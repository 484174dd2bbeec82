"""Faster forward passes for frozen networks: exact by default, and approximate in fast mode."""
