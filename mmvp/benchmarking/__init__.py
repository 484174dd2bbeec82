"""Reproduction of the papers' tables, inference cost and domain shift."""
