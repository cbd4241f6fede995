PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt
BENCHMARKS ?= audio voice_activity checks sql judge transcribe readers report transport metrics operations monitor live

.PHONY: demo monitor test test-slow test-cluster test-model bench lint format generate contract-image lock setup

demo: .venv/product
	$(BIN)/python examples/demo.py

# Serves the monitor with made-up calls, until Ctrl-C.
monitor: .venv/product
	$(BIN)/python examples/monitor_demo.py

test: setup
	$(BIN)/python -m talkgauge_audio.warm
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Needs micromamba, and downloads a speech model.
test-slow: setup .tools/monitor/installed .tools/geckodriver/installed
	$(BIN)/pytest -m slow

# Needs micromamba, npm and git.
test-cluster: setup .tools/cluster/installed
	$(BIN)/pytest -m cluster tests/deploy tests/install tests/monitor

# Needs micromamba, and downloads a 270 MB model.
test-model: setup .tools/model/llama/installed .tools/model/smollm2.gguf
	$(BIN)/pytest tests/judge/real_model.py

bench: setup
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code
	$(BIN)/buf breaking --against protos/released.binpb

format: setup
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/buf format --write

generate: setup
	$(BIN)/python scripts/generate.py
	$(BIN)/python scripts/generate_docs.py

contract-image: setup
	$(BIN)/buf build --exclude-source-info --output protos/released.binpb

# Pins every dependency that pyproject.toml names, keeping the pins that still fit.
lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev --group model pyproject.toml --output-file constraints.txt

setup: .venv/tools

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv==0.14.0

.venv/product: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[all]'
	touch $@

.venv/tools: .venv/product
	$(INSTALL) --group dev
	touch $@

.tools/monitor/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels \
		--channel conda-forge postgresql seaweedfs=4.18
	touch $@

.tools/cluster/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/cluster --override-channels \
		--channel conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd grpcurl
	touch $@

.tools/geckodriver/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels \
		--channel conda-forge geckodriver
	touch $@

.tools/model/llama/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels \
		--channel conda-forge 'llama.cpp=9222=cpu*'
	touch $@

.tools/model/smollm2.gguf: scripts/build_test_model.py | .venv/tools
	$(INSTALL) --group model
	$(BIN)/python $< $@
