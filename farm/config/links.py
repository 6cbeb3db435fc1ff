"""How a board is reached: the `ssh`, `adb`, `serial`, `power` and `labgrid` keys of an inventory."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, ValidationInfo, model_validator
from pydantic.json_schema import SkipJsonSchema

from farm.config.fields import (
    AnyCase,
    LocalPath,
    Port,
    Seconds,
    Section,
    ShortForm,
    Text,
    VariableName,
    spelt,
)
from farm.errors import LabError
from farm.host.secrets import protect

_SSH_ADDRESS = re.compile(
    r"(?:ssh://)?(?:(?P<user>[^\s:]+)@)?(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^\s:@]+))(?::(?P<port>\d+))?"
)


def _without_login(port: str) -> str:
    """pyserial ignores a URL's user and password, and messages would show them."""
    return re.sub(r"^(rfc2217|socket)://.*@", r"\1://", port, flags=re.IGNORECASE)


# A leading dash would be read as an option by ssh or labgrid-client.
Word = Annotated[
    Text, spelt(r"[^\s\x00-\x1f-][^\s\x00-\x1f]*", "must be one word that does not start with '-'")
]
HostAndPort = Annotated[str, spelt(r"[^\s@-][^\s@]*:\d{1,5}", "must be HOST:PORT")]
_NAME_ALONE = spelt(
    "[^:]*", "must be the user's name alone; a password goes in a variable that password_env names"
)


def _protected(name: str) -> str:
    protect(os.environ.get(name, ""))
    return name


PasswordVariable = Annotated[VariableName, AfterValidator(_protected)]


class SshLink(ShortForm):
    """`user` and `port` stay None when not written, so that `~/.ssh/config` can supply them."""

    host: Word
    port: Port | None = None
    user: Annotated[Word, _NAME_ALONE] | None = None
    key: LocalPath | None = None
    password_env: PasswordVariable | None = Field(default=None, repr=False)
    legacy: bool = False
    host_key: Annotated[Literal["accept-new", "strict", "ignore"], AnyCase] = "accept-new"
    jump: "SshLink | None" = None
    connect_timeout: Seconds = 10
    # Filled in from labgrid. An inventory cannot set it: files name a variable instead.
    password: SkipJsonSchema[SecretStr | None] = Field(default=None, exclude=True)
    # The serial number of the unit at this address, during its acceptance test.
    unit: SkipJsonSchema[str | None] = Field(default=None, exclude=True)

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        match = _SSH_ADDRESS.fullmatch(text)
        if not match:
            raise ValueError("write user@host, user@host:port or an alias; a password goes in password_env")
        return {"host": match["host"] or match["ipv6"], "user": match["user"], "port": match["port"]}

    @model_validator(mode="before")
    @classmethod
    def _split_host(cls, value: object) -> object:
        """Accept `host: root@board:22` in the long form too."""
        host = value.get("host") if isinstance(value, dict) else None
        if isinstance(value, dict) and isinstance(host, str) and ("@" in host or host.count(":") == 1):
            return cls._expand(host) | {key: item for key, item in value.items() if key != "host"}
        return value


class AdbLink(ShortForm):
    """`serial` is a USB serial number, or `host:port` for a daemon on the network."""

    serial: Text | None = None
    usb: Text | None = None
    server: HostAndPort | None = None
    connect_timeout: Seconds = 10

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"serial": text}

    @model_validator(mode="after")
    def _names_a_device(self) -> Self:
        if not (self.serial or self.usb):
            raise ValueError("give serial or usb, as `adb devices -l` prints them")
        return self


class SerialLink(ShortForm):
    """`dtr` and `rts` are the levels held while the port is open; None leaves the driver's default."""

    port: Annotated[str, AfterValidator(_without_login)]
    baud: Annotated[int, Field(gt=0)] = 115200
    user: Annotated[Text, _NAME_ALONE] | None = None
    password_env: PasswordVariable | None = Field(default=None, repr=False)
    dtr: bool | None = None
    rts: bool | None = None
    connect_timeout: Seconds = 15

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"port": text}

    @model_validator(mode="after")
    def _anchor_port(self, info: ValidationInfo) -> Self:
        if "://" not in self.port and info.context and not self.port.startswith("/"):
            object.__setattr__(self, "port", str(info.context["folder"] / self.port))
        return self


class Power(ShortForm):
    """Shell commands, run on the host in the inventory's folder."""

    cycle: str | None = None
    off: str | None = None
    on: str | None = None

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"cycle": text}

    @model_validator(mode="after")
    def _can_cycle(self) -> Self:
        if not (self.cycle or (self.off and self.on)):
            raise ValueError("give cycle, or both off and on")
        return self


class LabgridLink(Section):
    coordinator: HostAndPort
    place: Word | None = None
    tags: dict[Word, Word] = Field(default_factory=dict)
    client: str | None = None

    @model_validator(mode="after")
    def _names_a_place(self) -> Self:
        if bool(self.place) == bool(self.tags):
            raise ValueError("give either place or tags")
        return self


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
