"""NVIDIA's tools."""
