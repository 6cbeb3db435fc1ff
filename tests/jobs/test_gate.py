"""`farm gate` in a real git repository. A model file holds its own latency and class."""

import hashlib
import itertools
import shutil
import subprocess

import pytest

from tests.support.browser import open_page
from tests.support.workspace import CLASSES, PATTERNS, Workspace, scripted

PARSE = PATTERNS | {"topk": CLASSES, "metrics": {"peak_memory": r"used (\d+)"}}


def model(ms=10, index=285, memory=50):
    return f"took {ms:.2f} ms, used {memory}\nclass {index} 0.9\nclass 1 0.01\n"


def benchmark(name="net.txt", **keys):
    source = {} if "build" in keys else {"model": name}
    return scripted("cat {model}; : {input}", parse=PARSE, inputs="x.bin", **source | keys)


def git(ws, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=ws.root, text=True)


def commit(ws):
    git(ws, "add", "-A")
    git(ws, "commit", "-qm", "base")


def verdicts(outcome, metric="latency"):
    return {
        one["id"][:-7]: one["verdict"] for one in outcome.result["differences"] if one["metric"] == metric
    }


@pytest.fixture
def repo(ws):
    git(ws, "init", "-qb", "main")
    ws.write(".gitignore", "reports/\nboard-*/\n*.ignored\nx.bin\n")
    ws.write("suites/x.bin", "an input that git does not hold")
    ws.write("suites/net.txt", model())
    ws.suite(net=benchmark())
    return ws


def test_an_unchanged_model_passes_and_leaves_no_trace(repo):
    commit(repo)
    repo.write("notes.txt", "staged")
    git(repo, "add", "notes.txt")
    (repo.root / "suites/net.txt").touch()
    index = (repo.root / ".git/index").read_bytes()
    outcome = repo.job("gate", "main")
    assert (outcome.code, outcome.result["kind"], verdicts(outcome)) == (0, "gate", {"net": "same"})
    assert (repo.root / ".git/index").read_bytes() == index and git(repo, "status", "-s") == "A  notes.txt\n"


def test_each_kind_of_change_gets_its_verdict_and_main_is_unaffected(repo):
    changes = {"slow": model(10.6), "fast": model(5), "wrong": model(index=7), "fat": model(memory=80)}
    changes["<b>|retrained"] = model() + "\n"
    files = {name: f"{number}.txt" for number, name in enumerate(changes)}
    for file in files.values():
        repo.write(f"suites/{file}", model())
    cases = {name: benchmark(file) for name, file in files.items()}
    repo.write("suites/other.txt", model(3))
    repo.suite(**cases, gone=benchmark("other.txt"))
    commit(repo)
    for name, text in changes.items():
        repo.write(f"suites/{files[name]}", text)
    repo.suite(**cases, new=benchmark())
    outcome = repo.job("gate", "HEAD")
    assert outcome.code == 1
    assert verdicts(outcome) == {
        "slow": "worse",
        "fast": "better",
        "fat": "same",
        "<b>|retrained": "same",
        "gone": "removed",
        "new": "added",
    }
    assert verdicts(outcome, "peak_memory")["fat"] == "worse"
    (slow,) = [
        one
        for one in outcome.result["differences"]
        if (one["id"], one["metric"]) == ("slow[b-cpu]", "latency")
    ]
    assert (slow["old"], slow["new"], slow["change"]) == pytest.approx((10, 10.6, 0.06))
    assert "the answer changed: top-1 is 7 against 285" in outcome.named("wrong")["reason"]
    comment = repo.stored(outcome, "summary.md")
    assert comment.startswith("## ✕ Do not merge: 1 failure, 2 worse, ")
    assert comment.index("| worse | fat") < comment.index("| worse | slow") < comment.index("| better |")
    with open_page(repo.root / outcome.result["report"]) as page:
        assert "<b>|retrained" in page.inner_text("#differences")
        for width, height, scheme in itertools.product((360, 1366), (657,), ("light", "dark")):
            page.set_viewport_size({"width": width, "height": height})
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.click("#differences a >> nth=0")
        page.click('.case:has(:target) a[href^="#why-"]')
        assert "peak_memory is worse" in page.text_content(":target")
    git(repo, "checkout", "-q", ".")
    after = repo.run()
    assert after.code == 0 and {len(case["trend"]["recent"]) for case in after.cases.values()} == {1}


def test_models_that_are_built_in_lfs_or_ignored(repo):
    def pointer(text):
        digest = hashlib.sha256(text.encode()).hexdigest()
        return digest, f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(text)}\n"

    digest, text = pointer(model())
    repo.write(f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}", model())
    repo.write("suites/kept.lfs", text)
    repo.write("suites/lost.lfs", pointer(model(9))[1])
    for name in ("same.ignored", "v1.ignored"):
        repo.write(f"suites/{name}", model())
    cases = {
        "built": benchmark(build={"source": "net.txt", "command": "cp {source} {output}"}),
        "kept": benchmark("kept.lfs"),
        "lost": benchmark("lost.lfs"),
        "ignored": benchmark("same.ignored"),
        "absolute": benchmark(repo.root / "suites/net.txt"),
    }
    repo.suite(**cases, renamed=benchmark("v1.ignored"))
    commit(repo)
    for name in ("net.txt", "kept.lfs", "lost.lfs", "v2.ignored"):
        repo.write(f"suites/{name}", model(5))
    repo.suite(**cases, renamed=benchmark("v2.ignored"))
    outcome = repo.job("gate", "main")
    better, undecided = ("built", "kept", "renamed"), ("lost", "ignored", "absolute")
    assert verdicts(outcome) == dict.fromkeys(better, "better") | dict.fromkeys(undecided, "undecided")
    assert outcome.code == 3 and "the base has no same.ignored" in outcome.named("ignored")["reason"]


def test_a_case_with_no_inputs_is_held_to_its_answer_and_its_rates(repo):
    rate = {"metrics": {"rate": {"pattern": r"rate (\S+)", "better": "higher"}}}
    changes = {
        "wrong": model(index=7) + "rate 20",
        "stalled": model() + "rate 0",
        "kept": model() + "rate 20\n",
    }
    repo.suite(**{name: scripted("cat {model}", parse=PARSE | rate, model=f"{name}.txt") for name in changes})
    for name in changes:
        repo.write(f"suites/{name}.txt", model() + "rate 20")
    commit(repo)
    for name, text in changes.items():
        repo.write(f"suites/{name}.txt", text)
    outcome = repo.job("gate", "main")
    assert (outcome.code, outcome.result["verdict"]) == (1, "worse")
    assert list(outcome.statuses.values()) == ["failed", "failed", "passed"]
    assert verdicts(outcome, "rate") == {"stalled": "worse", "kept": "same"}


def test_a_module_that_a_function_imports_is_part_of_the_change(repo):
    repo.write(
        "suites/feed.py", "import numpy, scale\ndef feed(path):\n    return numpy.full(4, scale.BY, 'f4')\n"
    )
    keys = {"inputs": "x.bin", "preprocess": {"function": "feed.py:feed"}, "task": "tensor"}
    repo.suite(net=scripted("echo took 2.00 ms; cp {input} {output}", **keys))
    repo.write("suites/scale.py", "BY = 1")
    commit(repo)
    assert repo.job("gate", "main").code == 0
    repo.write("suites/scale.py", "BY = 255")
    assert "the answer changed" in repo.job("gate", "main").only["reason"]
    # A package on the path is imported once, so the base cannot have its own.
    repo.write("lib/scale.py", "BY = 1")
    (repo.root / "suites/scale.py").unlink()
    commit(repo)
    repo.write("lib/scale.py", "BY = 255")
    outcome = repo.job("gate", "main", env={"PYTHONPATH": str(repo.root / "lib")})
    assert outcome.code == 3 and "both sides import it" in outcome.only["reason"]


def test_a_renamed_case_is_compared_and_a_dropped_one_is_named(repo):
    repo.write("suites/other.txt", model(3))
    repo.suite(net=benchmark(), ocr=benchmark("other.txt"))
    commit(repo)
    repo.suite(net_v2=benchmark())
    outcome = repo.job("gate", "main")
    assert (outcome.code, verdicts(outcome)) == (0, {"net_v2": "same", "ocr": "removed"})
    assert "ocr[b-cpu]" in repo.stored(outcome, "summary.md").splitlines()[0].replace("\\", "")
    repo.write("suites/net.txt", model(20))
    outcome = repo.job("gate", "main")
    assert (outcome.code, verdicts(outcome)["net_v2"]) == (1, "worse")


def test_a_base_with_no_case_is_not_green(repo):
    git(repo, "commit", "-qm", "empty", "--allow-empty")
    outcome = repo.job("gate", "main")
    assert (outcome.code, outcome.result["verdict"]) == (3, "undecided") and "no case" in outcome.result[
        "gaps"
    ][0]


def test_a_new_input_with_a_new_model_leaves_the_answer_undecided(repo):
    repo.write("suites/y.bin", "one")
    repo.suite(net=scripted("cat {model}; : {input}", parse=PARSE, inputs="y.bin", model="net.txt"))
    commit(repo)
    repo.write("suites/y.bin", "another")
    assert repo.job("gate", "main").code == 0
    repo.write("suites/net.txt", model(index=7))
    assert repo.job("gate", "main").code == 3


def test_a_hook_in_a_linked_worktree_still_finds_the_base(repo, tmp_path):
    commit(repo)
    git(repo, "worktree", "add", "-q", tmp_path / "linked")
    linked = Workspace(tmp_path / "linked")
    linked.write("suites/x.bin", "x")
    linked.write("suites/net.txt", model(200))
    hook = {"GIT_DIR": str(repo.root / ".git/worktrees/linked"), "GIT_INDEX_FILE": "index"}
    outcome = linked.job("gate", "main", "suite", env=hook)
    assert (outcome.code, verdicts(outcome)) == (1, {"net": "worse"})


def test_the_base_gets_its_own_revision_of_a_submodule(repo, tmp_path):
    zoo = Workspace(tmp_path / "zoo")
    git(zoo, "init", "-qb", "main")
    zoo.write("net.txt", model())
    commit(zoo)
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", zoo.root, "vendor/zoo")
    repo.suite(net=benchmark("../vendor/zoo/net.txt"))
    commit(repo)
    repo.write("vendor/zoo/net.txt", model(20))
    git(repo, "-C", "vendor/zoo", "commit", "-qam", "slower")
    outcome = repo.job("gate", "main")
    assert (outcome.code, verdicts(outcome)) == (1, {"net": "worse"})
    (repo.root / "vendor/zoo/.git").unlink()
    outcome = repo.job("gate", "main")
    assert outcome.code == 3 and "submodule zoo" in outcome.only["reason"]


def test_a_folder_is_a_base_too_and_each_side_keeps_its_own_settings(ws, tmp_path):
    ws.suite(net=scripted("echo took $MS ms", env={"MS": "10.00"}))
    shutil.copytree(ws.root / "suites", tmp_path / "old/suites")
    ws.suite(net=scripted("echo took $MS ms", env={"MS": "11.00"}))
    outcome = ws.job("gate", tmp_path / "old")
    assert (outcome.code, verdicts(outcome)) == (1, {"net": "worse"})


@pytest.mark.parametrize(("base", "hint"), [("mian", "did you mean 'main'"), (".", "these very suites")])
def test_a_base_that_cannot_be_used_is_named(repo, base, hint):
    commit(repo)
    done = repo.farm("gate", base)
    assert done.returncode == 2 and hint in done.stderr and not repo.reports.exists()


def test_a_change_that_leaves_nothing_to_compare_is_not_ready_to_merge(repo):
    repo.suite(net=benchmark(backend="npu"))
    commit(repo)
    repo.suite(net=benchmark())
    assert repo.job("gate", "main").result["verdict"] == "worse"
    repo.write("suites/other.txt", model(ms=200, index=7))
    repo.suite(other=benchmark("other.txt"))
    outcome = repo.job("gate", "main")
    assert (outcome.code, outcome.result["verdict"]) == (3, "undecided")


def test_a_figure_that_only_some_launches_of_the_change_give_is_worse(repo):
    count = repo.root / "count.ignored"
    tool = (
        f"echo >>{count}; [ $(wc -l <{count}) -le 2 ] && cat {{model}} || sed 's/used 51/used 0/' {{model}}"
    )
    repo.suite(net=scripted(tool, parse=PARSE, model="net.txt"))
    commit(repo)
    repo.write("suites/net.txt", model(memory=51))
    outcome = repo.job("gate", "main")
    assert outcome.code == 1 and "in a later pair: the tool gave no peak_memory" in outcome.only["reason"]
