"""Prediction with any backend, the ONNX backend, and saved formats. Imports no torch."""
