"""The vendors' compilers, run on this computer: one module a toolchain. `build` is the way in."""
