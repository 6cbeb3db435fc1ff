"""What `farm deploy` did, or found, on one board."""

from typing import Literal

from farm.results.base import Record
from farm.results.checks import Reason

Action = Literal["deploy", "rollback", "status", "dry-run"]
Holding = Literal["current", "outdated", "altered", "absent"]
DeployStatus = Literal["deployed", "unchanged", "refused", "rolled_back", "held", "error", Holding]


class Deployment(Record):
    """One case's files. The cases of a board that share a folder share its release."""

    id: str
    board: str
    status: DeployStatus
    release: str | None = None  # what `current` names afterwards; None if nothing, or if it was not read
    previous: str | None = None  # what a rollback would go to
    action: Action = "deploy"
    to: str = ""
    passed_in: str | None = None  # the run that passed `release`
    files: dict[str, str] = {}  # the SHA-256 of each file of `release`
    changes: list[str] = []  # from what the board held before to the files on the host
    reason: Reason | None = None

    @property
    def outcome(self) -> bool | None:
        """False for a failure, and None if it was not done."""
        if self.status == "refused" or (self.status == "rolled_back" and self.action != "rollback"):
            return False
        return None if self.status in ("error", "held") else True
