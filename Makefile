PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
ENVS := .venv/hosts
NEWEST_PYTHON ?= 3.15
# Makes the environment that a rule's target is named for, on the Python in $(1), and installs $(2) beside the project.
environment = $(BIN)/uv venv --quiet --clear --python $(1) $(basename $@) \
	&& $(BIN)/uv pip install --quiet --python $(basename $@) --editable ".[lab,local,mcp]" $(2) && touch $@

.PHONY: demo test bench hosts hosts-apps hosts-lowest hosts-newest lint notebooks browser

demo: .venv/demo.done
	$(BIN)/mel-jupyter demo notebooks

test: .venv/dev.done browser
	$(BIN)/pytest $(ARGS)

hosts: hosts-apps hosts-lowest hosts-newest

hosts-apps: $(ENVS)/apps.done browser
	$(ENVS)/apps/bin/pytest -m hosts tests/hosts $(ARGS)

# All but the slowest tests. Each of the two environments has one line of ipykernel.
PORTABLE := $(addprefix tests/,engine hosts kernel models store tools view test_options.py) \
	$(addprefix tests/session/test_,approvals.py background.py terminal.py timetable.py)

hosts-lowest: $(ENVS)/lowest.done browser
	$(ENVS)/lowest/bin/pytest -m "not local_model" -k "not ipykernel7" $(PORTABLE) $(ARGS)

hosts-newest: $(ENVS)/newest.done browser
	$(ENVS)/newest/bin/pytest -m "not local_model" -k "not ipykernel6" $(PORTABLE) $(ARGS)

bench: .venv/dev.done .venv/peers.done browser
	$(BIN)/python -m benchmarks.speed $(ARGS)

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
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

# These compile only what they import.
hosts-apps hosts-lowest hosts-newest: export PYTHONDONTWRITEBYTECODE :=

$(ENVS)/apps.done: pyproject.toml | $(BIN)/uv
	$(call environment,$(BIN)/python,--group hosts)

# The test tools must not lift what pyproject.toml's lower bounds chose.
$(ENVS)/lowest.done: pyproject.toml | $(BIN)/uv
	mkdir -p $(ENVS)
	$(BIN)/uv pip compile --quiet --all-extras --resolution lowest-direct --python $(BIN)/python $< > $(ENVS)/lowest.txt
	$(call environment,$(BIN)/python,--group dev --constraints $(ENVS)/lowest.txt)

# Python from conda-forge where there is micromamba, else the one that uv finds or downloads.
$(ENVS)/newest.done: CONDA := $(if $(shell command -v micromamba),$(CURDIR)/$(ENVS)/python$(NEWEST_PYTHON))
$(ENVS)/newest.done: pyproject.toml | $(BIN)/uv
	$(if $(CONDA),test -d "$(CONDA)" || micromamba create -qy -p "$(CONDA)" -c conda-forge python=$(NEWEST_PYTHON))
	$(call environment,$(if $(CONDA),"$(CONDA)/bin/python",$(NEWEST_PYTHON)),--group dev)

# The peers that `make bench` measures have an environment of their own.
.venv/peers.done: benchmarks/speed/peers.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/peers
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/peers/bin/python --requirements $<
	touch $@
