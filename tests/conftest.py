import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_machine_state(tmp_path_factory):
    """Keep the tests' leases and board caches apart from those of real runs, and of other test workers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FARM_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
