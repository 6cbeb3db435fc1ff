"""Each accelerator against the CPU."""
