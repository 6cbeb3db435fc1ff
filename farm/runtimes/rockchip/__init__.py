"""Rockchip's tools."""
