"""The pytest plugin. In a project with no suites it adds its options and nothing else."""

from pathlib import Path

import pytest

_YAML = (".yaml", ".yml")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("npu-farm")
    group.addoption("--farm-devices", metavar="PATH", help="inventory file or folder (default: devices/)")
    group.addoption("--farm-out", metavar="DIR", help="folder of stored runs (default: reports/)")


def pytest_configure(config: pytest.Config) -> None:
    if config.pluginmanager.has_plugin("farm-driver") or config.option.help:
        return
    here = config.invocation_params.dir
    paths = [here / argument.partition("::")[0] for argument in config.args]
    devices = config.option.farm_devices
    root = next(filter(None, (_workspace_of(path, here) for path in paths)), None)
    if root is None and not devices:
        return
    root = root or here
    suites = [suite for path in paths if (suite := _suites_in(path, root, anywhere=bool(devices)))]
    from farm.plugin.driver import driver_for_pytest
    from farm.report.ci_files import discard_result

    if junit := getattr(config.option, "xmlpath", None):
        discard_result(Path(junit))
    out = Path(config.option.farm_out or root / "reports")
    config.pluginmanager.register(
        driver_for_pytest(Path(devices or root / "devices"), out, suites), "farm-driver"
    )


def _workspace_of(path: Path, here: Path) -> Path | None:
    """The workspace whose suites this argument names, or holds."""
    path = path.resolve()
    candidates = [path, *(folder.parent for folder in (path, *path.parents) if folder.name == "suites")]
    roots = [root for root in candidates if (root / "suites").is_dir()]
    if path.suffix in _YAML:
        roots.append(here)
    return next((root for root in roots if _has_inventory(root / "devices")), None)


def _has_inventory(folder: Path) -> bool:
    files = (file for file in folder.rglob("*") if file.suffix.lower() in _YAML and file.is_file())
    return any(b"boards" in file.read_bytes().replace(b"\0", b"") for file in files)


def _suites_in(path: Path, root: Path, *, anywhere: bool) -> Path | None:
    suites = root.resolve() / "suites"
    if not path.exists():
        return None
    if path.resolve() == root.resolve() and suites.is_dir():
        return root / "suites"
    return path if anywhere or path.suffix in _YAML or path.resolve().is_relative_to(suites) else None
