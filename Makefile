# Each target sets up what it needs in .venv, so Python 3.11 or newer is enough.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lowest lint docs frameworks diagrams mermaid scale clean

demo: $(VENV)/.demo
	$(BIN)/dataflow run examples/writer_critic.py:pipeline --input '{"topic": "tide pools"}'
	@mkdir -p build
	$(BIN)/dataflow draw examples/writer_critic.py:pipeline -o build/writer_critic.svg
	$(BIN)/dataflow check examples/writer_critic.py:pipeline --all

test: $(VENV)/.test
	$(BIN)/python -m pytest -q

# The tests, on the oldest release that pyproject.toml allows of each direct dependency.
lowest: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct --editable '.[test]'
	build/lowest/bin/python -m pytest -q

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
