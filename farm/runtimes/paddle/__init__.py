"""Paddle Lite's tools."""
