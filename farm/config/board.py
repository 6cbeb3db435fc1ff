"""A board, and the board type that supplies its defaults."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from farm.backends import BackendName
from farm.config.fields import AnyCase, Environment, Many, Seconds, Section, Size, Text, spelt
from farm.config.links import AdbLink, LabgridLink, Power, SerialLink, SshLink
from farm.config.meter import Meter
from farm.config.parse import Parse

RuntimeName = Annotated[str, AnyCase]
Accelerator = Annotated[Text, spelt("[^,]+", "is several names in one; write a list, as in [A, B]")]
BackendKey = Annotated[BackendName, AnyCase]
TransportName = Annotated[Literal["local", "ssh", "adb", "serial"], AnyCase]


class Sensors(Section):
    """Shell globs of the files that are read around and during each case. A board may lack any of them."""

    temperature: str = "/sys/class/thermal/thermal_zone*/temp"
    cpufreq: str = "/sys/devices/system/cpu/cpufreq/policy*"
    cooling: str = "/sys/class/thermal/cooling_device*"
    npu_clock: str | None = None
    ddr_clock: str | None = "/sys/class/devfreq/dmc/cur_freq"
    dumpsys: bool = False  # ask Android for its thermal status and battery, around each case
    npu_load: str | None = None  # read only while a case runs


class Probes(Section):
    """Shell commands that print one fact about the board."""

    unit_id: str | None = None
    driver: str | None = None
    health: str | None = None


class Memories(Section):
    """The room for a model whose file says what it needs."""

    psram: Size | None = Field(default=None, title="PSRAM")
    shared_memory: Size | None = Field(default=None, title="shared memory")


class Limits(Section):
    cache_size: Size = 2 * 1024**3
    model_size: Size | None = None
    memories: Memories = Memories.default()
    max_temperature: float | None = None
    min_cpu_mhz: float | None = None


class Traits(Section):
    """What a board type sets, and any one board may override."""

    runtime: RuntimeName | None = None
    backend: BackendKey = "cpu"
    command: str | None = None  # for targets that name neither a runtime nor a command of their own
    parse: Parse | None = None
    workdir: str = "/tmp/npu-farm"
    tools: dict[str, Many[str]] = Field(default_factory=dict)
    env: Environment = Field(default_factory=dict)
    accelerators: Many[Accelerator] = ()  # more providers and delegate files that are NPUs
    delegate: Text | None = None  # the TensorFlow Lite delegate that reaches its NPU
    npu_device: str | None = None
    sensors: Sensors = Sensors.default()
    probes: Probes = Probes.default()
    limits: Limits = Limits.default()
    reboot: str = "reboot"
    reconnect_timeout: Seconds = 30
    boot_timeout: Seconds = 120
    throttling: Annotated[Literal["invalid", "warn"], AnyCase] = "invalid"
    regression: Annotated[Literal["fail", "ab", "warn", "off"], AnyCase] = "fail"
    shell: bool = True
    chip: Annotated[str, AnyCase] | None = None
    compiled_for: Many[Text] | None = None  # the compilers' targets that the chip runs; None if unknown


class BoardType(Traits):
    title: Text | None = None
    aliases: Many[Text] = ()
    extends: Text | None = None


class Board(Traits):
    type: Text
    ssh: SshLink | None = None
    adb: AdbLink | None = None
    serial: SerialLink | None = None
    labgrid: LabgridLink | None = None
    transport: TransportName | None = None
    power: Power | None = None
    meter: Meter | None = None
    setup: Text | None = None  # a host command, run once under the lease before the first case
    tags: Many[Text] = ()
    enabled: bool = True
    # Set by the loader, not by the file.
    name: SkipJsonSchema[str] = ""
    folder: SkipJsonSchema[Path] = Path()
    built_on: SkipJsonSchema[str | None] = None  # the built-in type that its own type is, or extends

    @property
    def link(self) -> TransportName | None:
        """The transport that runs commands; None until labgrid supplies an address."""
        if self.transport:
            return self.transport
        if self.ssh:
            return "ssh"
        if self.adb:
            return "adb"
        if self.serial:
            return "serial"
        return "local" if "host" in (self.type, self.built_on) else None

    @property
    def known_hosts(self) -> Path:
        """The workspace's own record of host keys."""
        return self.folder / ".farm" / "known_hosts"
