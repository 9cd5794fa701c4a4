PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --numprocesses=2 --dist=worksteal
DEMO := --dataset=digits.1@40-0 --preset=quick --train_dir=experiments/demo

.PHONY: hashes install demo test test-slow test-long test-slurm lint bench h100

install: .venv/installed

.venv/installed: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@

demo: install
	$(BIN)/fewlabels train supervised $(DEMO)
	$(BIN)/fewlabels train fixmatch $(DEMO)
	$(BIN)/fewlabels table experiments/demo

test: install
	$(PYTEST) -m 'not slow and not slurm'

# An environment like that of a GPU machine that has JAX and no TensorFlow. The last two
# packages compile for a GPU that is not there.
.venv/replay/installed: Makefile | install
	$(PYTHON) -m venv .venv/replay
	.venv/replay/bin/python -m pip install --quiet 'jax>=0.10' absl-py filelock Pillow tqdm \
		jax-cuda12-plugin nvidia-cuda-nvcc-cu12
	touch $@

test-slow: install .venv/replay/installed
	$(PYTEST) -m 'slow and not long'

test-long: install .venv/replay/installed
	$(PYTEST) -m long

test-slurm: install
	$(BIN)/python -m pytest -m slurm

lint: install
	$(BIN)/python -m pip install --quiet --editable '.[lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

hashes: install
	$(BIN)/python -c 'from libml.store.released import write_table; write_table()'

bench: install
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.backbone

h100: install .venv/replay/installed
	$(BIN)/python -m benchmarks.h100
	$(BIN)/python -m benchmarks.results_page
