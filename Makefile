BIN := .venv/bin
REQUIREMENTS := pyproject.toml $(wildcard requirements/*.txt)
LOCK_INPUTS := $(addprefix requirements/,runtime.txt onnx.txt tensorboard.txt dev.txt bootstrap.txt)

# Modules are compiled on first import, not at install time, so the bytecode must be kept.
unexport PYTHONDONTWRITEBYTECODE
# Like pip, uv then accepts the certificate authority of a proxy or a mirror.
export UV_TLS_CA_STORE ?= system

.PHONY: demo test lint lock FORCE

demo: .venv/.runtime
	$(BIN)/python tools/demo.py

# One single-threaded worker per core.
test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal --durations 10

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Pins the latest releases that the ranges allow, for every platform and supported Python version.
lock: .venv/.created
	$(BIN)/uv pip compile --quiet --upgrade --universal --no-annotate \
		--python-version $(shell cat .python-version) \
		--custom-compile-command 'make lock' $(LOCK_INPUTS) -o requirements/constraints.txt

# The script updates the stamp file only if it creates the environment.
.venv/.created: FORCE
	@scripts/create_venv.sh

.venv/.dev: EXTRAS := [dev]
.venv/.runtime .venv/.dev: .venv/.created $(REQUIREMENTS)
	scripts/install.sh .venv -e '.$(EXTRAS)'
	touch .venv/.runtime $@
