"""A password typed where it does not belong is never shown."""

import pytest

from farm.config.inventory import load_inventory
from farm.errors import ConfigError
from tests.support import free_port, write
from tests.support.boards import OpenSsh
from tests.support.workspace import scripted

SECRET = "HUNTER2x"


def test_no_output_or_record_holds_it(ws, tmp_path):
    with OpenSsh(tmp_path / "b", poor=True) as virtual:
        ssh, typed = virtual.link["ssh"], {"password_env": SECRET}
        links = {
            "ssh": {"ssh": ssh | typed},
            "jump": {"ssh": ssh | {"jump": ssh | typed}},
            "serial": {"serial": {"port": "loop://"} | typed},
            "url": {"serial": f"socket://root:{SECRET}@127.0.0.1:{free_port()}"},
        }
        ws.boards(**{name: {"type": "linux"} | link for name, link in links.items()})
        ws.suite(m=scripted())
        outcome, doctor = ws.run("-v", "--junitxml", "junit.xml"), ws.farm("doctor", "-v")
    for name in ("ssh", "jump", "serial"):
        assert "name as password_env" in outcome.cases[f"m[{name}-cpu]"]["reason"]
    files = [path for path in ws.root.rglob("*") if path.is_file() and path.name != "lab.yaml"]
    shown = [outcome.stderr, str(outcome.result), doctor.stdout, doctor.stderr]
    assert SECRET not in "".join(shown + [path.read_text(errors="replace") for path in files])


@pytest.mark.parametrize(
    "entry",
    [
        "ssh: {host: b, password_env: 'SECRET!'}",
        "ssh: {host: b, user: 'root:SECRET'}",
        "ssh: {host: b, jump: 'root:SECRET@gate'}",
        "serial: {port: p, user: 'root:SECRET'}",
        "labgrid: {place: p, coordinator: 'me:SECRET@lab:20408'}",
    ],
)
def test_a_mistake_in_the_inventory_does_not_quote_it(tmp_path, entry):
    path = write(tmp_path / "lab.yaml", f"boards:\n  b:\n    type: linux\n    {entry}\n")
    with pytest.raises(ConfigError) as caught:
        load_inventory(path)
    assert "SECRET" not in str(caught.value)
