PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint chaos bench pins

run: .venv/run
	@exec $(BIN)/flask inbox serve $(ARGS)

test: .venv/test
	$(BIN)/pytest $(ARGS)

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

chaos: .venv/test
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/test build/dj-stripe/complete
	$(BIN)/python -m benchmarks $(ARGS)

# Apart, because it needs an older Stripe library than the tests do.
build/dj-stripe/complete: benchmarks/rivals/dj-stripe.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

# Resolves setup.cfg afresh, and pins the result.
pins:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet --editable '.[test]'
	build/pins/bin/pip freeze --exclude-editable > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/run: setup.cfg constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/test: setup.cfg constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	@touch $@ .venv/run
