PYTHON ?= python3
BIN := .venv/bin
LOWEST_PYTHON ?= 3.10
LOWEST ?= .venv/lowest
INSTALL_LOWEST = uv pip install --quiet --resolution lowest-direct --python

# One OpenCV for every extra, and the one that `dev` names.
export DEPTHLOOM_OPENCV := opencv-contrib-python-headless

.PHONY: demo test test-lowest

demo: .venv/demo.stamp
	$(BIN)/depthloom demo -o demo

test: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

# Needs uv. Exporting asks for a later PyTorch than the rest, so it has an environment of its own.
test-lowest: DEPTHLOOM_OPENCV := opencv-python-headless
test-lowest:
	uv venv --quiet --allow-existing --python $(LOWEST_PYTHON) $(LOWEST)/base
	$(INSTALL_LOWEST) $(LOWEST)/base --editable ".[colmap,demo,hub,sensors,test,train]"
	$(LOWEST)/base/bin/pytest --ignore tests/test_export.py
	uv venv --quiet --allow-existing --python $(LOWEST_PYTHON) $(LOWEST)/export
	$(INSTALL_LOWEST) $(LOWEST)/export --editable ".[export,test]"
	$(LOWEST)/export/bin/pytest tests/test_export.py

.venv/%.stamp: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
