PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
BIN := $(abspath $(VENV))/bin

.PHONY: demo test test-slow test-lowest test-wheel lint docs benchmarks

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	touch $@

demo: export PATH := $(BIN):$(PATH)
demo: $(VENV)/installed
	python examples/indian_pines.py demo
	cd demo && specflow train svm pines.tif --labels labels.tif --classes classes.csv \
		-o crops.npz --report report.html --overwrite
	cd demo && for format in tif zarr png; do \
		specflow run pines.tif -o crops.$$format --overwrite ! predict --model crops.npz || exit; done
	cd demo && specflow train svm pines.tif --labels labels.tif --random-pixels \
		-o random-pixels.npz --overwrite > /dev/null
	cd demo && specflow view pines.tif crops.tif -o viewer --title "Indian Pines" --overwrite
	@python examples/indian_pines_scores.py demo

test: $(VENV)/installed
	$(BIN)/pytest -q -n auto

test-slow: $(VENV)/installed
	$(BIN)/pytest -q -m slow

# The suite on the lowest version of each dependency that pyproject.toml allows.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest -q -n auto

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct \
		--editable ".[test]"
	touch $@

# The built wheel beside the example plugins, in a new environment outside the checkout.
test-wheel:
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
	$(PYTHON) -m venv "$$folder/venv" && \
	"$$folder/venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$$folder" . && \
	"$$folder/venv/bin/pip" install --quiet "$$folder"/*.whl examples/plugin examples/network-plugin \
		distributed pytest && \
	cp -r examples/plugin/tests examples/network-plugin/tests "$$folder" && cd "$$folder" && venv/bin/pytest -q tests

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/python -m specflow.cli.reference > docs/reference.md
	$(BIN)/python -m specflow.cli.stubs > specflow/command_stubs.pyi
	$(BIN)/specflow stages --json-schema > docs/pipeline.schema.json

benchmarks: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable ".[benchmarks]"
	$(BIN)/python -m benchmarks
