# Each target creates the virtual environment it needs. Choose the interpreter with `make test PYTHON=python3.13`.
PYTHON ?= python3
ENVIRONMENT ?= .venv
TORCH_ENVIRONMENT ?= .venv-torch
QUICK_ENVIRONMENT = .venv-$(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')

BIN := $(ENVIRONMENT)/bin

.PHONY: test test-quick demo lint format tables conformance bench clean

test: $(ENVIRONMENT)/.developing
	$(BIN)/python -m pytest -q

# What most depends on the version of Python: its syntax, its compiler, its frames. It needs no package that is optional.
test-quick:
	test -d $(QUICK_ENVIRONMENT) || $(PYTHON) -m venv $(QUICK_ENVIRONMENT)
	$(QUICK_ENVIRONMENT)/bin/python -m pip install --quiet --disable-pip-version-check --editable . hypothesis pytest
	$(QUICK_ENVIRONMENT)/bin/python -m pytest -q tests/syntax tests/language/test_cases.py \
		tests/language/test_decorators.py tests/embedding/test_decorator.py tests/embedding/test_guest.py

demo: $(ENVIRONMENT)/.installed
	@PATH="$(abspath $(BIN)):$$PATH" sh examples/demo.sh

lint: $(ENVIRONMENT)/.developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(ENVIRONMENT)/.developing
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Run this after changing a grammar or adding an operator.
tables: $(ENVIRONMENT)/.installed
	$(BIN)/python -m ndscript.grammar.generate
	$(BIN)/python -m tools.operator_index
	$(BIN)/python -m tools.operator_reference
	$(BIN)/python -m tools.type_stubs

# Compares ndscript with PyTorch, which has an environment of its own: no other test can come to depend on it.
conformance: $(TORCH_ENVIRONMENT)/.installed
	$(TORCH_ENVIRONMENT)/bin/python -m pytest -q tests/conformance

# Measures ndscript beside torch.jit. `make bench BENCH=small/` picks workloads, and `BENCH=--publish` updates the docs.
bench: $(TORCH_ENVIRONMENT)/.benchmarking
	$(TORCH_ENVIRONMENT)/bin/python -m benchmarks $(BENCH)

clean:
	rm -rf $(ENVIRONMENT) $(TORCH_ENVIRONMENT) .venv-3.* build dist *.egg-info .*_cache .hypothesis

$(ENVIRONMENT)/.installed: pyproject.toml
	$(PYTHON) -m venv $(ENVIRONMENT)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(ENVIRONMENT)/.developing: $(ENVIRONMENT)/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	@touch $@

$(TORCH_ENVIRONMENT)/.installed: pyproject.toml
	$(PYTHON) -m venv $(TORCH_ENVIRONMENT)
	$(TORCH_ENVIRONMENT)/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]" torch==2.13.0 \
		torchvision==0.28.0 timm==1.0.31 transformers==4.57.6 expecttest
	@touch $@

# Only silero-vad's model files are needed, and none of what it depends on.
$(TORCH_ENVIRONMENT)/.benchmarking: $(TORCH_ENVIRONMENT)/.installed
	$(TORCH_ENVIRONMENT)/bin/python -m pip install --quiet --disable-pip-version-check onnxruntime onnx
	$(TORCH_ENVIRONMENT)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps silero-vad==6.2.1
	@touch $@
