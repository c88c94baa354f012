"""Custom ops from TensorFlow and MediaPipe."""
