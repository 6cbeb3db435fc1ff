"""Runs the collected tests against each mutant of `--mutants FILE`, and lists the mutants that survive.

A fresh pytest for each would take an hour. So each mutant is a fork, in which one function's code is
swapped, and which runs the tests that reach that function, the quickest first.
"""

import gc
import json
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path
from types import CodeType, FunctionType

from _pytest.runner import runtestprotocol
from hypothesis import Phase, settings

_SECONDS = 120  # for a mutant that never ends


def pytest_addoption(parser):
    parser.addoption("--mutants", type=Path, required=True)


def pytest_collection(session):
    settings.register_profile("brief", settings(), max_examples=4, phases=[Phase.generate])
    settings.load_profile("brief")


def pytest_runtestloop(session):
    mutants = json.loads(session.config.option.mutants.read_text())
    reaching = _reaching(session.items, {str(Path(mutant["file"]).absolute()) for mutant in mutants})
    functions = {_key(one.__code__): one for one in gc.get_objects() if type(one) is FunctionType}
    gc.freeze()
    tried, survivors = 0, []
    for mutant in mutants:
        file = str(Path(mutant["file"]).absolute())
        source = Path(file).read_text()
        before = _functions(compile(source, file, "exec"))
        changed = [
            code
            for key, code in _functions(compile(mutant["source"], file, "exec")).items()
            if code != before[key]
        ]
        if not changed:  # a default or a constant, which is evaluated on import
            continue
        tried += 1
        if (child := os.fork()) == 0:
            signal.alarm(_SECONDS)
            functions[_key(changed[0])].__code__ = changed[0]
            os._exit(0 if all(map(_passes, reaching[_key(changed[0])])) else 1)
        if os.waitpid(child, 0)[1] == 0:
            lines = enumerate(zip(source.splitlines(), mutant["source"].splitlines(), strict=False), 1)
            survivors += [f"{mutant['file']}:{at}: {new.strip()}" for at, (old, new) in lines if old != new][
                :1
            ]
    print("", *sorted(survivors), f"{len(survivors)} of {tried} mutants survived", sep="\n")
    return True


def _key(code):
    return code.co_filename, code.co_qualname


def _functions(code):
    """Those of a module and of its classes."""
    found = {}
    for inner in (constant for constant in code.co_consts if isinstance(constant, CodeType)):
        if "__qualname__" in inner.co_names and inner.co_names[0] == "__name__":
            found |= _functions(inner)
        elif not inner.co_name.startswith("<"):
            found[_key(inner)] = inner
    return found


def _passes(item):
    return not any(report.failed for report in runtestprotocol(item, log=False, nextitem=_Sibling(item)))


class _Sibling:
    """Stands for the next test, so that the session's fixtures are kept."""

    def __init__(self, item):
        self.listchain = lambda: [item.session]


def _reaching(items, files):
    """For each function, the tests that call it, the quickest first."""
    reached, seconds = defaultdict(set), {}
    for item in items:

        def note(frame, *_, item=item):
            if frame.f_code.co_filename in files:
                reached[_key(frame.f_code)].add(item)

        began = time.process_time()
        for install in (sys.settrace, threading.settrace):
            install(note)
        assert _passes(item), f"{item.nodeid} fails with no mutant"
        for install in (sys.settrace, threading.settrace):
            install(None)
        seconds[item] = time.process_time() - began
    return defaultdict(list, {key: sorted(tests, key=seconds.get) for key, tests in reached.items()})
