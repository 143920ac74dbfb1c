PYTHON ?= python3
CLAUDE_WHEEL = claude-agent-sdk==0.2.205
BIN = .venv/bin
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint soak bench setup

demo: setup
	$(BIN)/nightloop demo

test: setup agents runners engines lint
	@scripts/need.sh tmux:tmux curl:curl openssl:openssl npm:npm chromium:chromium
	$(WITH_DOCKER) $(BIN)/pytest -q -n 3 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy

soak: setup
	KILL_STRIDE=1 $(BIN)/pytest -q -n 2 tests/test_crashes.py -k four_workers
	SOAK_TASKS=200 $(BIN)/pytest -q -s --timeout 3600 tests/test_soak.py

bench: setup engines .tools/ralphy
	@scripts/need.sh chromium:chromium
	for part in peers scale containers report; do $(BIN)/python bench/$$part.py || exit; done

.tools/ralphy:
	@scripts/need.sh npm:npm
	npm install --silent --no-package-lock --prefix $@ ralphy-cli@4.7.2

setup: .venv/installed .tools/bin/claude
	@scripts/need.sh git:git bwrap:bubblewrap

.venv/installed: requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements-dev.txt
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	touch $@

# Its makers' wheel holds the Claude Code 2.1.358 executable.
.tools/bin/claude: | .venv/installed
	$(BIN)/pip install -q --no-deps --upgrade --target .tools/sdk $(CLAUDE_WHEEL)
	mkdir -p .tools/bin
	ln -sf ../sdk/claude_agent_sdk/_bundled/claude $@

include agents.mk engines.mk runners.mk
