PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LABGRID := .cache/labgrid
BENCHMARKS ?= startup transports warm_run large_model rack deploy accuracy tasks detection sampling regression history dashboard \
	delivery load faults explain

# Container images often set this, and each of the tests' many processes would then compile its imports afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test docs lint bench test-vendor test-emulated mutants test-tools example schemas

demo: $(VENV)/.demo
	$(BIN)/farm demo

test: $(VENV)/.dev test-tools
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder --timeout 300 $(ARGS)

# A broken link, or a page that the index lacks, is an error.
docs: $(VENV)/.dev
	$(BIN)/python docs/generate.py
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs dist/docs

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every benchmark runs even after one has missed its goal.
bench: $(VENV)/.dev test-tools
	@status=0; for name in $(BENCHMARKS); do \
		echo; echo "== $$name"; $(BIN)/python -m benchmarks.$$name || status=1; \
	done; exit $$status

test-vendor: $(VENV)/.dev
	for script in tests/vendor/setup/*.sh; do $$script || exit; done
	$(BIN)/pytest -m vendor tests/vendor tests/tasks/more $(ARGS)

test-emulated: $(VENV)/.dev
	tests/emulated/setup.sh
	$(BIN)/pytest -m emulated tests/emulated $(ARGS)

# cosmic-ray writes the mutants from a venv of its own. The tests that hunt them start no process.
mutants: $(VENV)/.dev
	$(PYTHON) -m venv .cache/mutants
	.cache/mutants/bin/pip install --quiet 'cosmic-ray>=8.9,<9'
	.cache/mutants/bin/python tests/mutation/generate.py >.cache/mutants/all.json
	nice $(BIN)/python -m pytest -q -s -p tests.mutation.plugin --mutants .cache/mutants/all.json \
		tests/mutation tests/history/test_comparison.py tests/runner/test_measure.py tests/runner/test_metrics.py \
		tests/jobs/test_rules.py -k 'not (comes_to or needs_proof or throttling_excuses)'

test-tools: $(LABGRID)/.installed
	tests/install_packages.sh

example: $(VENV)/.dev
	$(BIN)/python docs/make_example.py

schemas: $(VENV)/.dev
	for kind in inventory suite; do $(BIN)/farm schema $$kind >schemas/$$kind.schema.json; done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "needs Python 3.11+; set PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

# labgrid's fork of pyserial would overwrite ours, so it lives apart.
$(LABGRID)/.installed:
	$(PYTHON) -m venv $(LABGRID)
	$(LABGRID)/bin/python -m pip install --quiet 'labgrid==26.0.1'
	@touch $@
