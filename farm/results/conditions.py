"""Under what conditions a case ran: its files, its settings and the state of its board."""

from farm.results.base import Fact, Record

# These cpufreq drivers report the clock that a core really had of late, which for an idle core is its lowest.
_REPORT_IDLE_CLOCKS = ("intel", "amd", "acpi", "cppc", "pcc", "tegra19")
_FIXED_GOVERNORS = (None, "performance", "userspace", "powersave")


class Snapshot(Record):
    """The state of a board at one moment. Clocks and governors are keyed by cpufreq policy."""

    temperature_c: float | None = None
    cpu_mhz: dict[str, float] = {}
    cpu_limit_mhz: dict[str, float] = {}
    cpu_rated_mhz: dict[str, float] = {}
    npu_mhz: float | None = None
    npu_limit_mhz: float | None = None
    npu_governor: str | None = None
    ddr_mhz: float | None = None
    ddr_limit_mhz: float | None = None
    ddr_governor: str | None = None
    governor: dict[str, str] = {}
    cpufreq_driver: str | None = None
    cooling: dict[str, int] = {}
    load: float | None = None
    thermal_status: int | None = None  # Android's, from 0 for none to 6 for shutdown
    battery_percent: float | None = None
    is_charging: bool | None = None
    is_awake: bool | None = None

    @property
    def device_clocks(self) -> dict[str, float]:
        """The NPU's and the memory's clocks and limits in MHz, bar clocks that follow the load."""
        clocks = {
            "NPU clock": self.npu_governor in _FIXED_GOVERNORS and self.npu_mhz,
            "NPU clock limit": self.npu_limit_mhz,
            "DDR clock": self.ddr_governor in _FIXED_GOVERNORS and self.ddr_mhz,
            "DDR clock limit": self.ddr_limit_mhz,
        }
        return {name: mhz for name, mhz in clocks.items() if mhz}

    @property
    def working_mhz(self) -> dict[str, float]:
        """The clocks that work gets, where an idle moment shows them: under the performance governor."""
        if (self.cpufreq_driver or "").startswith(_REPORT_IDLE_CLOCKS):
            return {}
        return {name: mhz for name, mhz in self.cpu_mhz.items() if self.governor.get(name) == "performance"}


class Trace(Record):
    """One sensor over the time of a case."""

    name: str
    unit: str
    points: list[tuple[float, float]]  # seconds since sampling began, and the value
    idle: float | None = None  # its level before the case


class Counts(Record):
    asked: int
    done: int | None = None


class Conditions(Record):
    runtime: str | None = None
    transport: str | None = None
    threads: int | None = None
    precision: str | None = None
    input_shape: list[int] | None = None
    fed_shapes: dict[str, list[int]] = {}  # of the timed input, by the model's input names
    made_up: list[str] = []  # the model's inputs that no file gave
    settings_key: str = ""  # runs are compared only when this agrees
    settings: dict[str, str] | None = None  # the keys that the suite set, as text; None in older records
    warmup: Counts | None = None
    repeat: Counts | None = None
    runs: int = 1
    resolution_ms: float | None = None  # one tick of the tool's printed figures
    load_ms: float | None = None
    first_inference_ms: float | None = None
    model: str | None = None
    model_hash: str | None = None
    input_hashes: dict[str, str] = {}
    runtime_hashes: dict[str, str] = {}
    versions: dict[str, str] = {}  # tool, driver, kernel, engine, compiler
    unit_id: str | None = None
    before: Snapshot | None = None
    after: Snapshot | None = None
    facts: dict[str, Fact] = {}
