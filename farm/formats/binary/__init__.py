"""Readers of binary containers that skip the weights."""
