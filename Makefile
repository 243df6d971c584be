BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT := $(SUDO) apt-get update && $(SUDO) apt-get install -y --no-install-recommends

.PHONY: demo test test-installs lint setup

demo: setup
	$(BIN)/posegen build --objects puck,block --n 500 --out datasets/demo
	$(BIN)/posegen verify datasets/demo

# In their own order, the longest files do not come last.
test: setup
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-installs: setup
	.ci/installs

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

# libgl1 is for MuJoCo's own renderer, which the tests and the benchmark compare with. LLVM is for the tracer.
.venv/installed: pyproject.toml
	dpkg -s libegl1 libgl1 libgl1-mesa-dri >/dev/null 2>&1 || { $(APT) libegl1 libgl1 libgl1-mesa-dri; }
	dpkg -s libllvm19 >/dev/null 2>&1 || { $(APT) libllvm19; } || echo "Path tracing needs LLVM; see docs/tracing.md."
	python3 -c 'import ensurepip' 2>/dev/null || { $(APT) python3-venv; }
	python3 -m venv .venv
	@echo "Installing posegen and its tools takes a minute or two."
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q posegen  # pip does this for a wheel, but not for an editable install.
	touch $@
