"""A table of damage, crossed with every job and every task. Each cell states its right outcome.

Every module here is imported, so an addition needs no edit to another file:

- A task: `specimens/NAME.py`, with a small model's healthy outputs. See `specimens/classify.py`.
- A job: a module with a function under `@column`. See `columns.py`.
- A kind of damage: a module with a call of `damage`. See `damage.py`.
- A metric: a call of `figure_rows`, likewise.

One cell runs as `pytest tests/sabotage -k 'gate-detect-zeros'`.
"""
