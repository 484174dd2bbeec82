"""Figures and videos of a model on one clip, and the HTML evaluation report."""
