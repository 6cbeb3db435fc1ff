"""TensorFlow Lite's own tools."""
