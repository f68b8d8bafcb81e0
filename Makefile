PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= .venv/lowest
INSTALL_LOWEST = uv pip install --quiet --resolution lowest-direct --python
# Two workers share the cores, so idle threads must sleep and not spin.
SHARING_CORES := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1

# One OpenCV for every extra, and the one that `dev` names.
export DEPTHLOOM_OPENCV := opencv-contrib-python-headless

.PHONY: demo test lint pytest test-lowest

demo: .venv/demo.stamp
	$(BIN)/depthloom demo -o demo

test: lint pytest

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Tracing an export at any size is mostly SymPy, whose default cache is too small for it.
pytest: export SYMPY_CACHE_SIZE := 100000
pytest: .venv/dev.stamp .venv/ros/stamp
	$(SHARING_CORES) $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Needs uv. Exporting asks for a later PyTorch, so it has a second environment.
test-lowest: DEPTHLOOM_OPENCV := opencv-python-headless
test-lowest:
	uv venv --quiet --allow-existing --python 3.10 $(LOWEST)/base
	$(INSTALL_LOWEST) $(LOWEST)/base --editable ".[demo,hub,sensors,test,train]"
	$(LOWEST)/base/bin/pytest --ignore tests/test_export.py
	uv venv --quiet --allow-existing --python 3.11 $(LOWEST)/export
	$(INSTALL_LOWEST) $(LOWEST)/export --editable ".[export,test]"
	$(LOWEST)/export/bin/pytest tests/test_export.py

# A ROS 2 for the node's tests. It stays off the environment's path, so that nothing else can come to need it.
.venv/ros/stamp: tests/support/ros/requirements.txt | .venv/dev.stamp
	rm -rf $(@D) && mkdir $(@D)
	$(BIN)/pip install --quiet --no-deps --only-binary :all: --no-compile --ignore-installed --prefix $(@D) -r $<
	touch $@

.venv/%.stamp: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[$*]"
	touch $@
