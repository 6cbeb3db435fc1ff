"""What each form of `farm deploy` does to one destination. Each can be run again after an interruption."""

from collections.abc import Sequence
from dataclasses import dataclass

from farm.jobs.deploy.destination import KEPT_RELEASES, Destination, State
from farm.jobs.deploy.release import Release
from farm.results import Reason
from farm.results.deployment import DeployStatus
from farm.transports.shell.sources import Tree


@dataclass(frozen=True)
class Done:
    status: DeployStatus
    state: State | None = None  # afterwards
    reason: Reason | None = None
    changes: Sequence[str] = ()


def inspect(destination: Destination, wanted: Release) -> Done:
    """What the board holds, hashed afresh, beside the files on the host."""
    state = destination.read()
    changes = list(wanted.changes_from(state.release))
    if state.current is None:
        return Done("absent", state, changes=changes)
    if damaged := destination.damage(state.current, state.release):
        named = ", ".join(damaged[:5]) + (f" and {len(damaged) - 5} more" if damaged[5:] else "")
        reason = Reason(what=f"changed or missing on the board: {named}", advice="run farm deploy")
        return Done("altered", state, reason, changes or [f"restore {name}" for name in damaged])
    unfinished = Reason(what="the last switch was cut short before its check", advice="run farm deploy")
    is_wanted = state.current.startswith(wanted.id)
    return Done(
        "current" if is_wanted else "outdated", state, None if state.is_settled else unfinished, changes
    )


def deploy(destination: Destination, tree: Tree, wanted: Release) -> Done:
    found = inspect(destination, wanted)
    state = found.state
    assert state
    if found.status == "current" and state.is_settled:
        destination.prune(state, state.history)
        return Done("unchanged", state)
    destination.require_links()
    name = state.current if found.status == "current" else _whole_copy(destination, state, wanted)
    # Releases that failed or were rolled back make room first.
    destination.prune(state, [*state.history, state.current, name])
    name = name or destination.install(tree, wanted, destination.read())
    spoiled = state.current if found.status == "altered" else None
    history = [*(old for old in state.history if old not in (name, spoiled)), name][-KEPT_RELEASES:]
    if failure := destination.activate(history, _fallback(destination, state)):
        return Done("rolled_back", destination.read(), failure, found.changes)
    state = destination.read()
    destination.prune(state, history)
    return Done("deployed", state, changes=found.changes)


def roll_back(destination: Destination) -> Done:
    state = destination.read()
    # A rollback that was cut short is finished, so that running it again does not go back twice.
    was_rolling_back = state.upcoming and state.upcoming == state.history[:-1]
    target = state.history[-2] if was_rolling_back else state.previous
    if target is None:
        return Done("refused", state, Reason(what="there is no previous release to go back to"))
    if damaged := destination.damage(target, state.releases.get(target)):
        what = f"the previous release, {target}, is damaged: {damaged[0]} changed or is missing"
        return Done("refused", state, Reason(what=what, advice="deploy its files again"))
    history = state.history[: state.history.index(target) + 1]
    failure = destination.activate(history, state.history[-1] if was_rolling_back else state.current)
    return Done("refused" if failure else "rolled_back", destination.read(), failure)


def _whole_copy(destination: Destination, state: State, wanted: Release) -> str | None:
    """The name of an intact release on the board that holds these very files."""
    same = (name for name, release in state.releases.items() if release and release.id == wanted.id)
    return next((name for name in same if not destination.damage(name, state.releases[name])), None)


def _fallback(destination: Destination, state: State) -> str | None:
    """What to go back to: the live release, unless that never passed its check and the last one is whole."""
    if state.current in state.history[-1:]:
        return state.current
    last = state.previous
    return last if last and not destination.damage(last, state.releases.get(last)) else None
