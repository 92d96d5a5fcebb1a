"""Handing a policy over: as a readable rule, or as an ONNX file."""
