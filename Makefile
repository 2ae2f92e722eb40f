PYTHON ?= python3
INPUTS := pyproject.toml requirements.txt

# $(call install,FOLDER,EXTRAS) makes a virtual environment that holds this checkout.
define install
	test -x $(1)/bin/uv || ($(PYTHON) -m venv $(1) && $(1)/bin/pip install --quiet uv)
	$(1)/bin/uv pip install --quiet --python $(1) --editable ".$(2)"
	touch $@
endef

.PHONY: demo test bench protos

demo: .venv/.runtime
	.venv/bin/python -m pipelines.demo

test: .venv/.test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/pytest -q -n auto

bench: .venv-bench/.bench
	.venv-bench/bin/python -m benchmarks $(ARGS)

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
