"""Passwords, which inventories name and never hold."""

import os

from farm.config.links import SerialLink, SshLink
from farm.errors import LabError


def password_for(board: str, link: SshLink | SerialLink) -> str | None:
    if isinstance(link, SshLink) and link.password is not None:
        return link.password.get_secret_value()
    if link.password_env is None:
        return None
    if link.password_env not in os.environ:
        # The name is never quoted: people type the password itself there.
        where = f"for {link.host}" if isinstance(link, SshLink) else "under serial"
        raise LabError(
            f"the password of {board} is missing, as its password_env {where} names no variable that is set; "
            "export the password in a variable, and give that variable's name as password_env"
        )
    return os.environ[link.password_env]
