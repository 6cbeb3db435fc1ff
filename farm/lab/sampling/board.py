"""The sampler on the board: one background shell that appends a line of readings to a log, and sleeps.

It carries its session's tag, so it dies with the session. It also ends when its log is removed, and after a
set time.
"""

import re
import shlex
from collections.abc import Iterator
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
log=$1; shift; intervals=$*; meter=; set --
offer() {{ [ -r "$2" ] && echo "sampled|$1 $2|yes"; }}
for f in {meter}; do offer power "$f" && meter=$f; done
{offers}
[ -n "$meter$*" ] || exit 0
add() {{ line="$line|"; v=; while read -r v || [ -n "$v" ]; do line="$line $v"; done <"$1"; }}
: >"$log" || exit 0
(trap 'kill -9 $!; exit' TERM
for d in $intervals; do n=0
while [ $((n += 1)) -le {ticks} ]; do
sleep $d & wait $! || {{ sleep $((${{d%.*}} + 1)) & wait $!; }}
[ -e "$log" ] || exit
read -r line v </proc/uptime
[ -z "$meter" ] || add "$meter"
[ $((n % {every})) != 0 ] || for f; do add "$f"; done
echo "$line"
done; done) </dev/null >>"$log" 2>/dev/null &
echo "sampler|pid|$!"
"""


@dataclass(frozen=True)
class Tick:
    uptime: float
    meter: str | None
    files: SensorFiles  # empty where only the meter was read


def sampler_script(board: Board) -> str:
    sensors, meter = board.sensors, board.meter
    globs = [
        ("temperature", sensors.temperature),
        ("clock", f"{sensors.cpufreq}/scaling_cur_freq"),
        ("clock", f"{sensors.cpufreq}/scaling_max_freq"),
        ("cooling", f"{sensors.cooling}/cur_state"),
        ("npu", sensors.npu_clock),
        ("npu_load", sensors.npu_load),
    ]
    offers = (
        f'for f in {shell_glob(glob)}; do offer {kind} "$f" && set -- "$@" "$f"; done'
        for kind, glob in globs
        if glob
    )
    return _SAMPLER.format(
        meter=shell_glob(meter.file or "") if meter else "",
        offers="\n".join(offers),
        ticks=_TICKS_AT_ONE_INTERVAL,
        every=max(1, round(_SENSOR_INTERVAL / interval(board))),
    )


def interval(board: Board) -> float:
    return (
        min(board.meter.interval, _SENSOR_INTERVAL) if board.meter and board.meter.file else _SENSOR_INTERVAL
    )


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
    sensors = [column for column in columns if column[0] != "power"]
    for uptime, rest in re.findall(r"^(\d+\.\d+)\|(.*)$", log, re.MULTILINE):
        values = [value.strip() for value in rest.split("|")]
        meter = values.pop(0) if len(sensors) < len(columns) else None
        whole = zip(sensors, values, strict=True) if len(values) == len(sensors) else ()
        yield Tick(float(uptime), meter, {column: value for column, value in whole if value})
