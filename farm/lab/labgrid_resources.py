"""From the resources of a labgrid place to a board's links."""

import ast
import os
import re
from typing import Any

from pydantic import SecretStr

from farm.config.links import SerialLink, SshLink
from farm.errors import LabError

Resource = dict[str, Any]

_RESOURCE = re.compile(r"^Acquired resource .*:\n((?:  .*\n)+)", re.MULTILINE)


def read_resources(shown: str) -> dict[str, Resource]:
    """The first of each class in the output of `show`, which unlike `env` says what needs a proxy."""
    try:
        found = [ast.literal_eval(text.strip()) for text in _RESOURCE.findall(shown)]
        return {resource["cls"]: resource["params"] for resource in reversed(found)}
    except (SyntaxError, ValueError, KeyError, TypeError):
        raise LabError("the output of `labgrid-client show` cannot be read; use labgrid 26") from None


def proxy_of(own: SshLink | None, resource: Resource) -> SshLink | None:
    """The ssh host through which labgrid would reach it: its exporter if that is isolated, or LG_PROXY."""
    extra = resource.get("extra") or {}
    if not (host := extra.get("proxy") if extra.get("proxy_required") else os.environ.get("LG_PROXY")):
        return None
    # A jump host in the inventory is the user's own way in, with its own key and user.
    return own.jump if own and own.jump else _checked(host)


def ssh_link(own: SshLink | None, service: Resource) -> SshLink:
    """The place gives the address; the inventory may still give the key and other settings."""
    link = own or SshLink(host="labgrid")
    address = {"host": service["address"], "port": service.get("port", 22), "user": service["username"]}
    if re.fullmatch(r"[\d.]+%.*", address["host"]):
        raise LabError(
            f"labgrid binds {address['host']} to an interface, which ssh can do only for IPv6; "
            "export the board's link-local address"
        )
    checked = _checked(address)
    password = SecretStr(str(service["password"])) if service.get("password") else None
    changes = {key: getattr(checked, key) for key in address}
    return link.model_copy(
        update=changes | {"password": password, "jump": proxy_of(own, service) or link.jump}
    )


def serial_link(own: SerialLink | None, port: Resource) -> SerialLink:
    address = f"{port['host']}:{port['port']}"
    # ser2net does not answer pyserial's requests to set the control lines.
    url = f"socket://{address}" if port.get("protocol") == "raw" else f"rfc2217://{address}?ign_set_control"
    return (own or SerialLink(port=url)).model_copy(update={"port": url, "baud": port.get("speed", 115200)})


def _checked(address: object) -> SshLink:
    try:
        return SshLink.model_validate(address)
    except ValueError:
        raise LabError("labgrid gave an ssh address that cannot be used; see `labgrid-client show`") from None
