from farm.history.record import read_case_at, read_start

__all__ = ["read_case_at", "read_start"]
