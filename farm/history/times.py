"""The order of stored runs, whose clocks may have been wrong."""

from datetime import UTC, datetime, timedelta

_CLOCK_SKEW = timedelta(minutes=10)


def in_utc(time: datetime) -> datetime:
    """A time with no zone is taken to be in UTC."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def is_ahead(started: datetime) -> bool:
    """Whether a stored run is dated in the future, so that its clock or ours is wrong."""
    return in_utc(started) > datetime.now(UTC) + _CLOCK_SKEW


def run_order(started: datetime) -> tuple[bool, datetime]:
    """Sorts runs oldest first. Those dated in the future lead, or they would hide every run until then."""
    return not is_ahead(started), in_utc(started)
