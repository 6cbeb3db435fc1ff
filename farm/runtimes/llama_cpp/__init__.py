"""llama.cpp's tools."""
