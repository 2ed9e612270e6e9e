PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
# Tiny models gain nothing from threads, so each core takes its own test files.
PYTEST := OMP_NUM_THREADS=1 LLAMA_ARG_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt -e

.PHONY: install demo test lint test-services test-crash bench docs

install: .venv/installed-dev

.venv/installed-%: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) '.[$*]'
	$(BIN)/python -m compileall -q selfcorrect flows sc_tasks storage sql sc_core
	touch $@

demo: .venv/installed-dev
	$(BIN)/selfcorrect demo --logs

# In the files' own order the quick ones come last, so that no core waits at the end.
test: .venv/installed-dev
	$(PYTEST) -m 'not services'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs PostgreSQL, Chromium, Java, llama-server and weed, and downloads small models.
# It fails if one is missing.
test-services: .venv/installed-services
	$(PYTEST) -m services

test-crash: .venv/installed-dev
	CRASH_POINTS=24 $(BIN)/pytest -s tests/flows/test_crash.py

# RUN is a trained seq2seq or causal run; with none, the models have random weights.
bench: .venv/installed-dev
	for name in latency bulk learning; do $(BIN)/python benchmarks/$$name.py $(RUN) $(FLAGS) || exit 1; done
	$(BIN)/python benchmarks/pool.py

docs: .venv/installed-dev
	$(BIN)/python -m sc_core.settings.page > docs/settings.md
