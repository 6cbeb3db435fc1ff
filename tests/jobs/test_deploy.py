"""`farm deploy` as a user runs it: only what passed is shipped, and a board always holds a whole release."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.jobs.deploy import actions
from farm.transports.serial import boot
from tests.runtimes.llama_cpp.test_bench import llama_json, replaying
from tests.support import wait_until
from tests.support.boards import Adb, Dropbear, SerialBoard
from tests.support.releases import (
    FAULTS,
    destination,
    held_version,
    race_a_reader,
    release_of,
    strike_each_step,
)
from tests.support.samples import gguf
from tests.support.workspace import scripted


def app(ws, text="took 1 ms", boards="b", **keys):
    """A model whose text is its tool's output, deployed to a folder named after each board."""
    ws.write("suites/net.bin", text)
    ws.write("suites/assets/labels.txt", "cat")
    restart = f"cat net.bin >>{ws.root}/restarts; echo >>{ws.root}/restarts"
    targets = []
    for board in boards:
        deploy = {"to": ws.root / f"app-{board}", "restart": restart, "check": "! grep bad net.bin"} | keys
        targets += scripted("cat {model}", board, model="net.bin", files="assets", deploy=deploy)["targets"]
    ws.boards(**{board: ws.local(board) for board in boards})
    ws.suite(m={"targets": targets}, other=scripted("false"))
    return ws.root / f"app-{boards[0]}"


def deploy(ws, *options):
    """The exit code, each board's status and the last deployment."""
    outcome = ws.job("deploy", *options)
    assert outcome.result["kind"] == "deploy"
    found = sorted(outcome.result["deployments"], key=lambda one: one["board"])
    return outcome.code, " ".join(one["status"] for one in found), found[-1]


def test_a_release_from_absent_to_deployed_altered_mended_and_rolled_back(ws):
    to = app(ws)
    assert deploy(ws, "--status")[:2] == (0, "absent")
    assert deploy(ws, "--dry-run")[2]["changes"] == ["add assets/labels.txt", "add net.bin"]
    assert not to.exists()
    code, status, first = deploy(ws)
    assert (code, status, first["id"], first["previous"]) == (0, "deployed", "m[b-cpu]", None)
    assert os.readlink(to / "current") == f"releases/{first['release']}"  # noqa: PTH115
    note = json.loads((to / "current/.farm-release.json").read_text())
    assert note["run"] == ws.runs()[-1].run
    assert note["files"]["net.bin"]["sha256"] == ws.runs()[-1].cases[0].conditions.model_hash
    assert deploy(ws)[:2] == (0, "unchanged")
    assert deploy(ws, "--rollback")[:2] == (1, "refused")

    app(ws, "took 2 ms")
    assert deploy(ws, "--status")[1] == "outdated"
    assert deploy(ws)[2]["previous"] == first["release"]
    model = to / "current/net.bin"
    before = model.stat()
    model.write_text("took 9 ms")
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert deploy(ws, "--status")[1] == "altered"
    assert deploy(ws)[1] == "deployed" and model.read_text() == "took 2 ms"
    code, status, back = deploy(ws, "--rollback")
    assert (code, status, back["release"]) == (0, "rolled_back", first["release"])
    assert (ws.root / "restarts").read_text().splitlines() == [f"took {n} ms" for n in (1, 2, 2, 1)]


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [("nothing", "refused", "did not pass"), ("took 2 ms, bad", "rolled_back", "bad")],
)
def test_a_failure_leaves_the_old_release_holds_the_rest_and_is_red_everywhere(ws, text, status, said):
    to = app(ws, boards="bc")
    assert deploy(ws)[:2] == (0, "deployed deployed")
    app(ws, text, boards="bc")
    assert deploy(ws, "--junitxml", "junit.xml")[:2] == (1, f"{status} held")
    assert (to / "current/net.bin").read_text() == (ws.root / "restarts").read_text().splitlines()[-1]
    assert (to / "current/net.bin").read_text() == "took 1 ms"
    run = ws.runs()[-1]
    assert [case.status for case in run.cases if case.board == "c"] == ["skipped"]
    for page in ("index.html", "summary.md"):
        assert said in (ws.reports / run.run / page).read_text()
    assert "<failure" in (ws.root / "junit.xml").read_text()


def test_one_board_goes_first_then_a_batch_at_once_and_its_failure_holds_the_next(ws, tmp_path):
    meet = f"touch {ws.root}/in-$B; until [ -e {ws.root}/in-c -a -e {ws.root}/in-d ]; do sleep 0.05; done"
    app(ws, boards="bcde", check=f"case $B in b) ! ls {ws.root}/app-c;; *) {meet}; [ $B = c ];; esac")
    boards = {name: ws.local(name, env={"B": name}) for name in "bce"}
    with Dropbear(tmp_path / "d") as virtual:
        ws.boards(**boards, d={"type": "linux", "env": {"B": "d"}, **virtual.inventory})
        assert deploy(ws, "--batch", 2)[:2] == (1, "deployed deployed rolled_back held")
    assert not (ws.root / "app-d/current").exists() and not (ws.root / "app-e").exists()


@pytest.mark.parametrize("own", ["mkdir current; echo mine >current/f", "mkdir v1; ln -s v1 current"])
def test_the_users_own_current_is_refused_and_untouched(ws, own):
    (to := app(ws)).mkdir()
    subprocess.run(own, shell=True, cwd=to, check=True)
    before = (sorted(to.rglob("*")), to.stat().st_mtime_ns)
    assert deploy(ws)[:2] == (1, "refused")
    assert (sorted(to.rglob("*")), to.stat().st_mtime_ns) == before


def test_a_file_that_changes_after_its_case_is_not_shipped(ws):
    to = app(ws)
    ws.write("suites/net.bin", "took 1 ms")
    command = f"cat {{model}}; echo swapped >{ws.root}/suites/net.bin"
    ws.suite(m=scripted(command, model="net.bin", deploy=str(to)))
    assert deploy(ws)[:2] == (3, "error") and not to.exists()


def test_cases_that_share_a_folder_share_a_release_even_if_one_is_chosen(ws):
    to = app(ws)
    ws.write("suites/second.bin", "took 3 ms")
    ws.suite(**{n: scripted("cat {model}", model=f"{n}.bin", deploy=str(to)) for n in ("net", "second")})
    assert deploy(ws, "--case", "net[b-cpu]")[:2] == (0, "deployed deployed")
    assert sorted(path.name for path in (to / "current").glob("*.bin")) == ["net.bin", "second.bin"]


def test_two_deployments_at_once_take_turns(ws):
    app(ws, restart=f"mkdir {ws.root}/busy && sleep 1 && rmdir {ws.root}/busy")
    jobs = [ws.start("deploy", "--json", "-") for _ in range(2)]
    results = [json.loads(job.communicate()[0]) for job in jobs]
    assert sorted(result["deployments"][0]["status"] for result in results) == ["deployed", "unchanged"]


def test_mistakes_are_told_before_any_board_is_touched(ws):
    ws.suite(m=scripted())
    assert "no case here has `deploy`" in ws.farm("deploy").stderr
    ws.suite(m=scripted(deploy="app"))
    assert "full path" in ws.farm("deploy").stderr
    ws.boards(mcu={"type": "csk6", "serial": "loop://"})
    ws.write("suites/net.bin", "weights")
    ws.suite(m={"deploy": "/app", "targets": [{"board": "mcu", "runtime": "mlperf_tiny"}]})
    done = ws.farm("deploy")
    assert done.returncode == 2 and "suite.yaml:" in done.stderr and "mlperf_tiny" in done.stderr


@pytest.mark.parametrize(
    "make",
    [
        lambda tmp: Dropbear(tmp, poor=True),
        lambda tmp: Adb(tmp, userland="android"),
        lambda tmp: SerialBoard(tmp, 4_000_000, userland="busybox"),
    ],
    ids=["ssh", "adb", "serial"],
)
def test_on_every_link_a_model_crosses_once_and_the_application_outlives_us(tmp_path, monkeypatch, make):
    monkeypatch.setattr(boot, "COUNTDOWN_TICK", 0.1)
    to, restart = "/opt/it's $(here)", "(while echo tick; do sleep 0.1; done; : 4242) & sleep 4242 &"
    (tree, release), sent = release_of(1), []
    with make(tmp_path / "b") as virtual:
        with destination(virtual.board(), to, restart=restart) as place:
            place._station.deploy(
                "slot", {name: b"".join(file.chunks()) for name, file in tree.files.items()}
            )
            upload = place._shell.upload
            place._shell.upload = lambda *given: sent.extend(given[1]) or upload(*given)
            assert actions.deploy(place, tree, release).status == "deployed"
            place._shell.kill_all()
        assert [name.rpartition("/")[2] for name in sent] == [".farm-release.json"]
        with destination(virtual.board(), to) as place:
            assert actions.inspect(place, release).status == "current"
            assert actions.deploy(place, *release_of(2)).status == "deployed"
            assert actions.roll_back(place).status == "rolled_back"
        assert held_version(virtual, to) == "1" and virtual.running("4242") and virtual.running(restart)


@pytest.fixture(scope="module")
def busybox(tmp_path_factory):
    with Dropbear(tmp_path_factory.mktemp("board") / "b") as virtual:
        yield virtual


def test_three_releases_stay_and_so_does_all_that_is_not_ours(busybox):
    to = busybox.host_path("/opt/kept")
    busybox.install("/opt/kept/releases/0123456789ab/theirs", "x")
    with destination(busybox.board(), "/opt/kept") as place:
        for version in range(5):
            actions.deploy(place, *release_of(version))
            if version == 0:
                (to / "current/app.log").write_text("mine")
                (to / "current/model.bin").write_text("edited")
        left = {
            path.name: sorted(file.name for file in path.iterdir()) for path in (to / "releases").iterdir()
        }
        assert left.pop("0123456789ab") == ["theirs"]
        assert left.pop(release_of(0)[1].id) == ["app.log", "model.bin"]
        assert set(left) == {release_of(version)[1].id for version in (2, 3, 4)}
        (to / f"releases/{release_of(2)[1].id}/model.bin").write_text("rotten")
        assert [actions.roll_back(place).status for _ in range(2)] == ["rolled_back", "refused"]
    assert held_version(busybox, "/opt/kept") == "3"


def test_a_file_system_with_no_links_is_told_before_anything_changes(ws):
    to = app(ws)
    ws.write("bin/ln", "#!/bin/sh\necho 'ln: Operation not permitted' >&2; exit 1\n")
    outcome = ws.job("deploy", env={"PATH": f"{ws.root}/bin:{os.environ['PATH']}"})
    assert outcome.code == 3 and not to.exists()
    assert "no symbolic links" in " ".join(outcome.stderr.split())


def test_boards_that_share_a_file_system_do_not_spoil_each_others_trial_of_links(busybox):
    def try_links(name):
        with destination(busybox.board(), f"/tmp/shared-{name}") as place:
            for _ in range(150):
                place.require_links()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(try_links, "abc"))
    assert list(busybox.host_path("/tmp").glob(".npu-farm-partial*")) == []


def test_a_restart_that_hangs_is_killed_and_rolled_back(busybox):
    hang = "! grep -q 2 etc/app.conf || sleep 4343"
    with destination(busybox.board(), "/opt/hangs", restart=hang, timeout=2) as place:
        done = [actions.deploy(place, *release_of(version)) for version in (1, 2)][1]
    assert done.status == "rolled_back" and "did not end in 2 s" in done.reason.what
    wait_until(lambda: not busybox.running("4343"))
    assert held_version(busybox, "/opt/hangs") == "1"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_step_leaves_a_whole_release_and_the_next_deployment_finishes(busybox, fault):
    assert strike_each_step(busybox, fault, every=5) >= 3


def test_a_reader_never_finds_a_missing_or_mixed_release(busybox):
    good, bad = race_a_reader(busybox, 5)
    assert good > 0 and bad == 0


def test_every_part_of_a_split_model_is_shipped(ws):
    to, parts = app(ws), [f"big-0000{number}-of-00002.gguf" for number in (1, 2)]
    for name in parts:
        (ws.root / "suites" / name).write_bytes(gguf())
    ws.suite(m=replaying(ws, "m", llama_json(), model=parts[0], deploy=str(to)))
    assert deploy(ws)[:2] == (0, "deployed")
    assert sorted(path.name for path in (to / "current").glob("*.gguf")) == parts
