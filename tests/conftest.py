import logging
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.workspace import Workspace

# Set before any test imports these, since they report home when imported.
for switch in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "DOTNET_CLI_TELEMETRY_OPTOUT"):
    os.environ.setdefault(switch, "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Each worker takes a whole file. These start first, so that none is left running alone at the end.
SLOW_FILES = ("test_install.py", "test_run.py", "test_story.py", "test_labgrid.py", "test_faults.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOW_FILES)


@pytest.fixture(scope="session", autouse=True)
def private_machine_state(tmp_path_factory):
    """Keep the tests' leases and board caches apart from those of real runs, and of other test workers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FARM_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        # The model hub's downloads stay where they were, so that they are fetched once.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(cache / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def plain_remote_log():
    """A command that ran in this process has redirected the log, which later tests read."""
    remote = logging.getLogger("farm.remote")
    remote.propagate, remote.handlers = True, []
    remote.setLevel(logging.NOTSET)


@pytest.fixture
def ws(tmp_path):
    return Workspace(tmp_path / "workspace")
