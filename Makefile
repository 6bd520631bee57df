PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PEERS := .venv/peers
CHEMPROP := .venv-chemprop/bin/chemprop

.PHONY: demo test lint bench

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(PEERS): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	touch $@

demo: $(INSTALLED)
	rm -rf demo
	mkdir demo
	cp campaigns/alloy/campaign.toml demo/
	$(BIN)/loopdesign run demo

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2

# Chemprop brings versions of torch and RDKit of its own.
$(CHEMPROP):
	$(PYTHON) -m venv .venv-chemprop
	.venv-chemprop/bin/python -m pip install --quiet chemprop==2.3.1

bench: $(PEERS) $(if $(LOOPDESIGN_DATA),$(CHEMPROP))
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.whole_step
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.chores
	$(BIN)/python -m benchmarks.library
ifdef LOOPDESIGN_DATA
	$(BIN)/python -m benchmarks.gnn.prepare --sets esol
	$(BIN)/python -m benchmarks.gnn.molecules --sets esol --chemprop $(CHEMPROP)
else
	@echo "Chemprop was left out. It needs esol.csv in the folder that LOOPDESIGN_DATA names."
endif
