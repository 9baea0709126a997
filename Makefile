# Each target sets up what it needs in .venv, so Python 3.11 or newer is enough.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# One worker for each core. A file stays with one worker, so that its servers and clusters are started once.
PYTEST_OPTIONS ?= -q --numprocesses auto --dist loadfile

.PHONY: demo test test-long lowest lint docs frameworks diagrams mermaid scale clean

demo: $(VENV)/.demo
	$(BIN)/dataflow run examples/writer_critic.py:pipeline --input '{"topic": "tide pools"}'
	@mkdir -p build
	$(BIN)/dataflow draw examples/writer_critic.py:pipeline -o build/writer_critic.svg
	$(BIN)/dataflow check examples/writer_critic.py:pipeline --all

# The tests start hundreds of processes, and each would compile the package where Python is set to keep no bytecode.
test: $(VENV)/.test
	$(BIN)/python -m compileall -q dataflow
	$(BIN)/python -m pytest $(PYTEST_OPTIONS)

# The same tests, with many more generated programs and random kills. docs/architecture.md says what each count is for.
test-long: export DATAFLOW_CEILING_PROGRAMS ?= 300
test-long: export DATAFLOW_FIXED_PROGRAMS ?= 200
test-long: export DATAFLOW_FLOW_PROGRAMS ?= 1000
test-long: export DATAFLOW_FORMULAS ?= 3000
test-long: export DATAFLOW_GRAPH_PROGRAMS ?= 300
test-long: export DATAFLOW_GROUP_KILLS ?= 50
test-long: export DATAFLOW_HEAP_PROGRAMS ?= 2000
test-long: export DATAFLOW_IR_PROGRAMS ?= 3000
test-long: export DATAFLOW_LIMIT_CASES ?= 200
test-long: export DATAFLOW_LOWERED_PROGRAMS ?= 600
test-long: export DATAFLOW_RANDOM_LOOPS ?= 2000
test-long: export DATAFLOW_RESPELLINGS ?= 100
test-long: export DATAFLOW_SETTING_PROGRAMS ?= 2000
test-long: export DATAFLOW_UPGRADE_KILLS ?= 50
test-long: export DATAFLOW_WIRING_PROGRAMS ?= 300
test-long: test

# The tests, on the oldest release that pyproject.toml allows of each direct dependency.
lowest: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct --editable '.[test]'
	build/lowest/bin/python -m pytest $(PYTEST_OPTIONS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.demo
	$(BIN)/dataflow explain --all > docs/rules.md
	$(BIN)/python -m dataflow.analysis.frameworks.manual > docs/frameworks.md

# The table of caps, against the newest releases of the most used libraries. It calls no real model.
frameworks:
	$(PYTHON) -m venv build/frameworks
	build/frameworks/bin/python -m pip install --quiet --disable-pip-version-check --upgrade --editable . \
		tenacity backoff langchain langchain-openai 'pydantic-ai-slim[openai]' anthropic openai-agents
	build/frameworks/bin/python benchmarks/frameworks.py

diagrams: $(VENV)/.demo
	$(BIN)/python diagrams/make.py

# The figures for batches in docs/benchmarks.md.
scale: $(VENV)/.test
	$(BIN)/python -m benchmarks.batches

# For the tests that have Mermaid itself read the diagrams.
mermaid:
	npm install --prefix build --no-save --no-audit --no-fund --ignore-scripts mermaid@11

clean:
	rm -rf $(VENV) build

$(VENV)/.demo: EXTRAS := render,examples
$(VENV)/.test: EXTRAS := test
$(VENV)/.lint: EXTRAS := test,lint

$(VENV)/.demo $(VENV)/.test $(VENV)/.lint: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dataflow needs Python 3.11 or newer: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
