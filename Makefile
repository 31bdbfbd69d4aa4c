# Every target installs its own dependencies, and requires only Python and make.
BIN := .venv/bin
PACKAGES := cli replay stream offline detector
UV_VERSION := 0.14.0
UV := $(if $(shell command -v uv),uv,.tools/bin/uv)
INSTALL := $(UV) pip install --quiet --compile-bytecode --editable
DEPENDENCY_FILES := pyproject.toml constraints.txt
DATA_OPTION := $(if $(DATA),--data "$(patsubst ~/%,$(HOME)/%,$(DATA))")

.PHONY: demo test lint bench wheel constraints

demo: .venv/has-fraudline
	@$(BIN)/fraudline demo $(DATA_OPTION) $(ARGS)

test: .venv/has-dev .venv-resampling/has-dev
	.venv-resampling/bin/pytest -m resampling tests/offline/studies
	$(BIN)/pytest -m "not resampling" --numprocesses 3 --dist loadfile --no-loadscope-reorder

# mypy and import-linter find packages by directory, so they read a symlink tree that mirrors the installed layout.
lint: .venv/has-dev
	@mkdir -p build/view/fraudline && for package in $(PACKAGES); do ln -sfn ../../../$$package build/view/fraudline/$$package; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=build/view $(BIN)/mypy $(PACKAGES:%=-p fraudline.%) -p benchmarks
	PYTHONPATH=build/view $(BIN)/lint-imports

bench: .venv/has-dev .venv/has-bench
	$(BIN)/python -m benchmarks $(DATA_OPTION) $(ARGS)

wheel: | $(filter .tools/%,$(UV))
	$(UV) build --quiet --clear

# Pins each library to its newest release that is compatible with the others.
constraints: COMPILE := $(UV) pip compile --quiet --universal --no-annotate --no-header pyproject.toml --group dev
constraints: | $(filter .tools/%,$(UV))
	mkdir -p build
	$(COMPILE) --group bench > build/constraints.txt
	$(COMPILE) --extra resampling | grep -E '^(imbalanced-learn|scikit-learn|sklearn-compat)==' > build/constraints-resampling.txt
	mv build/constraints.txt build/constraints-resampling.txt .

.venv/has-fraudline: $(DEPENDENCY_FILES) | .venv/bin/python
	@echo "Installing Fraudline into .venv" >&2
	@$(INSTALL) . --python .venv --constraints constraints.txt
	@touch $@

.venv/has-dev .venv/has-bench: .venv/has-%: $(DEPENDENCY_FILES) | .venv/bin/python
	@echo "Installing Fraudline and its $* tools into .venv" >&2
	@$(INSTALL) . --python .venv --constraints constraints.txt --group $*
	@touch $@ .venv/has-fraudline

# imbalanced-learn needs an older scikit-learn, so it has a separate environment.
.venv-resampling/has-dev: $(DEPENDENCY_FILES) constraints-resampling.txt | .venv-resampling/bin/python
	@echo "Installing Fraudline and its resampling extra into .venv-resampling" >&2
	@grep -v '^scikit-learn==' constraints.txt | cat - constraints-resampling.txt > $(@D)/constraints.txt
	@$(INSTALL) ".[resampling]" --python $(@D) --constraints $(@D)/constraints.txt --group dev
	@touch $@

.venv/bin/python .venv-resampling/bin/python: %/bin/python: | $(filter .tools/%,$(UV))
	@$(UV) venv --quiet --allow-existing $*

# Runs outside the checkout, where pyenv does not enforce .python-version; uv downloads that version if needed.
.tools/bin/uv:
	@echo "Installing uv into .tools" >&2
	@tools="$$PWD/.tools"; cd /; \
	if python3 -m pip --version >/dev/null 2>&1; then \
		PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --upgrade --target "$$tools" uv==$(UV_VERSION); \
	elif python3 -m venv "$$tools" >/dev/null 2>&1; then \
		"$$tools/bin/pip" install --quiet uv==$(UV_VERSION); \
	else \
		echo "Error: python3 has neither pip nor venv. Install one (apt install python3-pip), or put uv on PATH." >&2; \
		exit 1; \
	fi
