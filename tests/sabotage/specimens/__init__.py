"""For each task, a small model that takes a photo of 32 by 32 pixels. Its outputs are written by hand.

`outputs(n)` gives them by name, for photo 0 and for photo 1, with answers that plainly differ. Optional are:

- `KEYS`: keys of the suite. `FILES`: text files beside it.
- `HARMLESS`: the damage that leaves its answer as it is.
- `TASK` and `ROWS`: for a second model of a task, and the damage that it is there for.
"""
