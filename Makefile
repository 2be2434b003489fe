BIN := "$(CURDIR)/.venv/bin"
VENV := .venv/.complete
# mypy and import-linter cannot follow the package mapping, so they read a tree of links with the installed shape.
TREE := .installed

.PHONY: install up down quick quick-unit unit test test-slow test-all lint docs compiled

up: compiled
	@$(BIN)/seatrial lab up
	@$(BIN)/seatrial up --stack lab --yes

install: $(VENV)

down: $(VENV)
	@$(BIN)/seatrial lab down

docs: $(VENV)
	$(BIN)/python scripts/write-docs
	$(BIN)/python scripts/draw-report

quick: $(VENV)
	@$(MAKE) --no-print-directory --jobs=2 --output-sync lint quick-unit

quick-unit: compiled
	$(BIN)/pytest tests/unit --quiet --numprocesses=auto -m 'not heavy'

unit: lint compiled
	$(BIN)/pytest tests/unit --numprocesses=auto

test: unit
	$(BIN)/pytest tests/lab -m 'not slow'

test-slow: compiled
	@$(BIN)/python -m tests.shards $(AREA)

test-all: compiled
	@$(BIN)/python -m tests.shards --all

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	@rm -rf $(TREE) && mkdir $(TREE) && cp -rs "$(CURDIR)/core" $(TREE)/seatrial
	@for part in checks cli components lab; do cp -rs "$(CURDIR)/$$part" $(TREE)/seatrial/; done
	@ln -s "$(CURDIR)/__main__.py" $(TREE)/program.py
	cd $(TREE) && $(BIN)/mypy --config-file ../pyproject.toml --cache-dir ../.mypy_cache seatrial program.py
	cd $(TREE) && $(BIN)/lint-imports --no-cache --no-logo ../pyproject.toml

# pip compiles no editable package, and under PYTHONDONTWRITEBYTECODE every command would do so anew.
compiled: $(VENV)
	@$(BIN)/python -m compileall -q core checks cli components lab

$(VENV): pyproject.toml constraints.txt
	@scripts/make-venv
	@touch $@
