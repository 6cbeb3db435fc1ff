"""The outcome of each board's last health check, shared by every job on this machine."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from farm.config.board import Board
from farm.lab.addresses import addresses_of
from farm.lab.lease import open_shared, state_folder
from farm.text import file_name


@dataclass(frozen=True)
class Health:
    state: str = "unknown"  # or healthy, or quarantined
    reason: str | None = None
    checked: str | None = None


def read_health(board: Board) -> Health:
    try:
        return Health(**json.loads(state_file(board, "health").read_bytes()))
    except (OSError, ValueError, TypeError):
        return Health()


def record_health(board: Board, fault: str | None) -> None:
    health = Health(
        "quarantined" if fault else "healthy", fault, f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
    )
    with suppress(OSError), os.fdopen(open_shared(state_file(board, "health")), "w") as file:
        file.truncate()
        json.dump(asdict(health), file)


def state_file(board: Board, kind: str) -> Path:
    name = repr((board.labgrid.coordinator, board.name)) if board.labgrid else addresses_of(board)[0]
    return state_folder() / f"{file_name(name)}.{kind}"
