"""Finds the layer at which a model's answer goes wrong. Knows model files, and nothing of boards."""
