"""AXera's tools."""
