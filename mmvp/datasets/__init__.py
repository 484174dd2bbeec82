"""Dataset formats, K-shot sampling and the MMEngine dataset. This module imports no torch."""

import mmvp.compat  # noqa: F401  Its warning filters must precede the import of `mmaction.datasets`.
