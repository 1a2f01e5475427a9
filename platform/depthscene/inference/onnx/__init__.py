"""A bundle as one ONNX file, which takes a camera's own frames."""
