"""Export of a whole model to one ONNX file."""
