"""The sampler on the board: one background shell that appends a line of readings to a log, and sleeps.

It carries its session's tag, so it dies with the session. It also ends when its log is removed, and after a
set time.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from farm.config.board import Board
from farm.lab.conditions import SensorFiles
from farm.runtimes.job import shell_glob

CLOCK_SCRIPT = 'read -r t v </proc/uptime; echo "uptime|now|$t"'

_SENSOR_INTERVAL = 0.5
# Then the interval doubles, so that a long case leaves a log that even a serial link can carry.
_TICKS_AT_ONE_INTERVAL = 600

# Arguments: the log, then the intervals. `wait`, unlike a foreground sleep, lets the trap run at once.
_SAMPLER = """\
log=$1; shift; intervals=$*; set --
offer() {{ [ -r "$2" ] && echo "sampled|$1 $2|${{3:-yes}}"; }}
{meter_offers}
meters=$#
{offers}
[ $# != 0 ] || exit 0
add() {{ line="$line|"; v=; while read -r v || [ -n "$v" ]; do line="$line $v"; done <"$1"; }}
: >"$log" || exit 0
(trap 'kill -9 $!; exit' TERM
for d in $intervals; do n=0
while [ $((n += 1)) -le {ticks} ]; do
sleep $d & wait $! || {{ sleep $((${{d%.*}} + 1)) & wait $!; }}
[ -e "$log" ] || exit
read -r line v </proc/uptime
i=0; for f; do [ $((i += 1)) -le $meters ] || [ $((n % {every})) = 0 ] || break; add "$f"; done
echo "$line"
done; done) </dev/null >>"$log" 2>/dev/null &
echo "sampler|pid|$!"
"""
# A rail's label is beside its current in mA and its voltage in mV or, before JetPack 5, its power in mW.
_RAILS = """\
for l in {labels}; do v=; [ -r "$l" ] && read -r v <"$l"; d=${{l%/*}}; n=${{l##*/}}
case $v:$n in NC:*|*:in7_label) continue;;
*:in?_label) n=${{n#in}}; n=${{n%_label}}; f=$d/curr${{n}}_input;;
*) f=$d/in_power${{n##*_}}_input; n=;; esac
offer power "$f" "$v" || continue; set -- "$@" "$f"
[ -z "$n" ] || {{ offer times "$d/in${{n}}_input" && set -- "$@" "$d/in${{n}}_input"; }}
done"""
METER_KINDS = ("power", "times")


@dataclass(frozen=True)
class Tick:
    uptime: float
    meter: list[str]  # what each of its files held
    files: SensorFiles  # empty where only the meter was read


def sampler_script(board: Board) -> str:
    sensors, meter = board.sensors, board.meter
    globs = [
        ("temperature", sensors.temperature),
        ("clock", f"{sensors.cpufreq}/scaling_cur_freq"),
        ("clock", f"{sensors.cpufreq}/scaling_max_freq"),
        ("cooling", f"{sensors.cooling}/cur_state"),
        ("npu", sensors.npu_clock),
        ("npu", _beside(sensors.npu_clock, "max_freq")),
        ("ddr", sensors.ddr_clock),
        ("ddr", _beside(sensors.ddr_clock, "max_freq")),
        ("npu_load", sensors.npu_load),
    ]
    meter_offers = _offers([("power", meter.file), ("times", meter.times)]) if meter else ""
    return _SAMPLER.format(
        meter_offers=_RAILS.format(labels=shell_glob(meter.rails)) if meter and meter.rails else meter_offers,
        offers=_offers(globs),
        ticks=_TICKS_AT_ONE_INTERVAL,
        every=max(1, round(_SENSOR_INTERVAL / interval(board))),
    )


def _beside(glob: str | None, name: str) -> str | None:
    return glob and posixpath.join(posixpath.dirname(glob), name)


def _offers(globs: Sequence[tuple[str, str | None]]) -> str:
    offer = 'for f in {}; do offer {} "$f" && set -- "$@" "$f"; done'
    return "\n".join(offer.format(shell_glob(glob), kind) for kind, glob in globs if glob)


def interval(board: Board) -> float:
    meter = board.meter
    return min(meter.interval, _SENSOR_INTERVAL) if meter and not meter.command else _SENSOR_INTERVAL


def start_script(board: Board, folder: str, lifetime: float) -> str:
    """Runs the script that `$FARM_SAMPLER` holds, or else the one that it held last."""
    intervals = [interval(board)]
    while sum(intervals) * _TICKS_AT_ONE_INTERVAL < lifetime:
        intervals.append(2 * intervals[-1])
    listed = " ".join(f"{seconds:.2f}" for seconds in intervals)
    return (
        f'f={shlex.quote(folder)}/sampler; [ -z "$FARM_SAMPLER" ] || printf %s "$FARM_SAMPLER" >"$f"\n'
        f'sh "$f" "$f.log" {listed}'
    )


def stop_script(folder: str, pid: int) -> str:
    """Stop the sampler and print its log. The pid is checked first, in case it has been reused."""
    return (
        f"v=; read -r v </proc/{pid}/cmdline; case $v in *sampler.log*) kill {pid};; esac\n"
        f'f={shlex.quote(folder)}/sampler.log; cat "$f"; rm -f "$f"'
    )


def sampled_files(started: SensorFiles) -> list[tuple[str, str]]:
    """The kind and path of each file that the sampler found, in the order of its columns."""
    split = (name.partition(" ") for kind, name in started if kind == "sampled")
    return [(kind, file) for kind, _, file in split]


def read_ticks(log: str, columns: list[tuple[str, str]]) -> Iterator[Tick]:
    sensors = [column for column in columns if column[0] not in METER_KINDS]
    meters = len(columns) - len(sensors)
    for uptime, rest in re.findall(r"^(\d+\.\d+)\|(.*)$", log, re.MULTILINE):
        values = [value.strip() for value in rest.split("|")]
        meter, values = values[:meters], values[meters:]
        whole = zip(sensors, values, strict=True) if len(values) == len(sensors) else ()
        yield Tick(float(uptime), meter, {column: value for column, value in whole if value})
