PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: demo test lint notebooks browser

demo: .venv/demo.done
	$(BIN)/mel-jupyter demo notebooks

test: .venv/dev.done browser
	$(BIN)/pytest $(ARGS)

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes --package typescript@5 tsc --project js

# Refreshes the committed outputs.
notebooks: .venv/dev.done
	rm -rf notebooks/scratch
	$(BIN)/jupyter nbconvert --execute --inplace notebooks/*.ipynb \
		--ExecutePreprocessor.store_widget_state=False --ExecutePreprocessor.record_timing=False

# Chromium from the system where there is one or it can be installed, else Playwright's own.
browser: .venv/dev.done
	@command -v chromium >/dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium fonts-dejavu-core; } \
		|| $(BIN)/playwright install chromium

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/demo.done: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[lab,local]"
	touch $@

# The tests put .venv/ipykernel6 on a kernel's path to run against the older line too.
.venv/dev.done: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[lab,local,mcp]" --group dev
	$(INSTALL) --target .venv/ipykernel6 --no-deps "ipykernel==6.29.5"
	touch $@
