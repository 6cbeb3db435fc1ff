from farm.stats.paired import speedup_interval

__all__ = ["speedup_interval"]
