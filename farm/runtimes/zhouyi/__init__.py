"""The tools of Arm China's Zhouyi NPU."""
