"""Pins the CPU governor and puts it back. The old values wait on the board, so they outlive a killed job."""

import shlex

from farm.config.board import Sensors
from farm.runtimes.job import shell_glob
from farm.transports.shell.base import Shell


def pin_governor(shell: Shell, sensors: Sensors, governor: str) -> str | None:
    """Set every online policy and read it back. Returns what went wrong, if anything did."""
    script = f"""
        mkdir -p {shlex.quote(shell.workdir)}
        for d in {shell_glob(sensors.cpufreq)}; do
            f="$d"/scaling_governor
            old=; read -r old <"$f"; [ -n "$old" ] || continue
            if [ -e "$d"/affected_cpus ]; then
                cpus=; read -r cpus <"$d"/affected_cpus; [ -n "$cpus" ] || continue
            fi
            echo "$old $f" >>{_saved(shell)} && echo {shlex.quote(governor)} >"$f"
            read -r now <"$f"; echo "$now"
        done"""
    found = set(shell.run(script).stdout.decode(errors="replace").split())
    if found == {governor}:
        return None
    cause = f"it reads back as {', '.join(sorted(found - {governor}))}" if found else "there is no cpufreq"
    return f"the governor could not be pinned to {governor}: {cause}"


def restore_script(shell: Shell) -> str:
    saved = _saved(shell)
    return f'if [ -f {saved} ]; then while read -r old f; do echo "$old" >"$f"; done <{saved}; rm {saved}; fi'


def _saved(shell: Shell) -> str:
    return shlex.quote(f"{shell.workdir}/.farm-governors")
