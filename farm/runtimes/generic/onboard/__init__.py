"""Runs on the board: times a model with ONNX Runtime, LiteRT or OpenVINO, and saves its raw outputs.

Needs Python 3.6, numpy and the runtime, and nothing of npu-farm.
"""
