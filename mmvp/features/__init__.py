"""The backend contract, and the one path from clips to cached features. Imports no torch."""
