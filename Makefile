PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READER := .readers/node_modules/@playcanvas/splat-transform
ESLINT := node_modules/.bin/eslint

.PHONY: demo test lint accept bench

demo: $(VENV)/.product
	$(BIN)/panoroam demo --out out/demo --force

# The tests' tensors are small, so two processes beat two threads.
test: $(VENV)/.comfyui $(READER)
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -m "not accept" -n 2 --dist loadfile --durations 12

accept: $(VENV)/.tools
	$(BIN)/python -m pytest -m accept -s

bench: $(VENV)/.comfyui $(READER)
	$(BIN)/python benchmarks/all.py

# mypy takes the package's name from its folder, so it is given a link with the right one.
lint: $(VENV)/.tools $(ESLINT)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(ESLINT) .
	link=$$(mktemp -d) && ln -s "$$PWD" "$$link/panoroam" && $(BIN)/mypy "$$link/panoroam"; \
		status=$$?; rm -r "$$link"; exit $$status

$(VENV)/.product: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.tools: $(VENV)/.product
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(VENV)/.comfyui: $(VENV)/.tools tests/install_comfyui.py
	$(BIN)/python tests/install_comfyui.py .comfyui
	touch $@

# Someone else's reader of splat files. Other versions turn .spz files over.
$(READER):
	npm install --prefix .readers --no-save --no-audit --no-fund --ignore-scripts @playcanvas/splat-transform@3.13.1

$(ESLINT): package.json
	npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@
