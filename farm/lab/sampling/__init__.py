"""Power, temperature, clocks and NPU load, read again and again while a case runs."""
