# Each target does its own set-up. It needs only python3 with venv: uv is fetched if absent, and supplies Python.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := .venv/bin

.PHONY: demo docs test lint install-check benchmark-conjugate benchmark-calibration benchmark-estimating benchmark-features benchmark-peers benchmark-replicates benchmark-sampling benchmark-singular benchmark-sweep

demo: .venv/.ready
	$(RUN)/python models/birth_weight.py

docs: .venv/.ready
	$(RUN)/mkdocs build --strict

test: .venv/.ready
	$(RUN)/pytest -q -n 2

lint: .venv/.ready
	$(RUN)/ruff check .
	$(RUN)/ruff format --check .
	$(RUN)/mypy
	$(RUN)/lint-imports

install-check: .venv/.ready
	UV="$(abspath $(UV))" bash .ci/install-check

benchmark-conjugate: .venv/.ready
	$(RUN)/python benchmarks/conjugate.py

benchmark-sweep: .venv/.ready
	$(RUN)/python benchmarks/sweep.py

benchmark-singular: .venv/.ready
	$(RUN)/python benchmarks/singular.py

benchmark-calibration: .venv/.ready
	$(RUN)/python benchmarks/calibration.py

benchmark-estimating benchmark-features benchmark-peers benchmark-replicates benchmark-sampling: benchmark-%: .venv/.ready
	$(UV) pip install --quiet --compile-bytecode --python .venv --editable . --group peers
	$(RUN)/python benchmarks/$*.py

.venv/.ready: pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv --editable . --group dev
	touch $@

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
