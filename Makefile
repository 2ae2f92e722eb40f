PYTHON ?= python3
INPUTS := pyproject.toml requirements.txt
ENGINE_TESTS := tests/integration/test_engines.py
PYTORCH_TESTS := tests/integration/test_pytorch_loader.py

# $(call install,FOLDER,EXTRAS) makes a virtual environment that holds this checkout.
define install
	test -x $(1)/bin/uv || ($(PYTHON) -m venv $(1) && $(1)/bin/pip install --quiet uv)
	$(1)/bin/uv pip install --quiet --compile-bytecode --python $(1) --editable ".$(2)"
	touch $@
endef

# $(call prism,FOLDER) builds Prism into a virtual environment, at the version of its Beam.
define prism
	version=$$($(1)/bin/python -c "from importlib.metadata import *; print(version('apache-beam'))") \
		&& GOBIN="$(CURDIR)/$(1)/bin" go install github.com/apache/beam/sdks/v2/go/cmd/prism@v$$version
	touch $@
endef

.PHONY: demo test test-integration test-engines test-pytorch api bench scale figures protos

demo: .venv/.runtime
	.venv/bin/python -m pipelines.demo

test: .venv/.test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache
	.venv/bin/pytest -q -n auto

test-integration: .venv-integration/bin/prism .venv-newest/bin/python
	.venv-integration/bin/pytest -q -n 2 --dist=loadfile --timeout=900 tests/integration \
		--ignore=$(ENGINE_TESTS) --ignore=$(PYTORCH_TESTS) $(ARGS)

# Flink and Spark. They take a JDK, Maven and iproute2.
test-engines: .venv-integration/.integration
	.venv-integration/bin/pytest -q $(ENGINE_TESTS) $(ARGS)

scale: .venv-integration/.integration
	.venv-integration/bin/python -m benchmarks.scale $(ARGS)

# PyPI's pyarrow would load the system's C++ library first, which is too old for this PyTorch.
test-pytorch: .venv-torch/.torch
	LD_LIBRARY_PATH="$(CURDIR)/.venv-torch/lib" .venv-torch/bin/python -m pytest -q --noconftest $(PYTORCH_TESTS)

api: .venv/.test
	.venv/bin/pdoc --docformat google --no-show-source --output-directory build/api beam_tfrecord

bench: .venv-bench/.bench $(if $(shell command -v go),.venv-bench/bin/prism)
	.venv-bench/bin/python -m benchmarks $(ARGS)

# One after the other, even under -j: each needs an idle machine.
figures:
	$(MAKE) bench
	$(MAKE) scale

# Code from this protoc runs on every protobuf that requirements.txt allows.
protos: .venv/.runtime
	.venv/bin/uv run --no-project --python 3.11 --with grpcio-tools==1.62.3 --with "setuptools<80" \
		python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. beam_tfrecord/protos/*.proto

.venv/.runtime: $(INPUTS)
	$(call install,.venv,)

.venv/.test: $(INPUTS)
	$(call install,.venv,[test])

.venv-bench/.bench: $(INPUTS)
	$(call install,.venv-bench,[bench])

.venv-bench/bin/prism: .venv-bench/.bench
	$(call prism,.venv-bench)

.venv-integration/.integration: $(INPUTS)
	$(call install,.venv-integration,[integration])

.venv-integration/bin/prism: .venv-integration/.integration
	$(call prism,.venv-integration)

# conda-forge's CPU build, which takes micromamba. PyPI's brings gigabytes of CUDA.
.venv-torch/.torch: $(INPUTS) | .venv-integration/.integration
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-torch" -c conda-forge python=3.11 pytorch-cpu
	.venv-integration/bin/uv pip install --quiet --python .venv-torch/bin/python --editable . pytest
	touch $@

# The newest Python that Beam supports. Without micromamba, uv finds or downloads it.
.venv-newest/bin/python: | .venv-integration/.integration
ifneq ($(shell command -v micromamba),)
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-newest" -c conda-forge python=3.14
else
	.venv-integration/bin/uv venv --python 3.14 .venv-newest
endif
