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
        raise LabError(f"the password of {board} is missing: export {link.password_env}, its password_env")
    return os.environ[link.password_env]
