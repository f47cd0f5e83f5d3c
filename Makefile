PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# The marks of the tests that need real parts.
FULL := attest or browser or chain or cluster or conformance or containment or crash or frameworks or harness or model or people
MARK ?= $(FULL)
# Many tests wait for another process, so three workers keep two cores busy.
WORKERS ?= 3
# The retrieval benchmark needs a data set, in DATA.
ONLY ?= $(filter-out $(if $(DATA),,retrieval),$(basename $(notdir $(wildcard benchmarks/[a-z]*.py))))

.PHONY: demo test test-postgresql check test-full docs site soak cluster bench

demo: .venv/demo-ready
	@rm -rf out/demo
	@$(BIN)/remit review examples/documents --out out/demo
	@echo "(\`remit\` is $(BIN)/remit, or run: . $(BIN)/activate)"

test: .venv/dev-ready
	$(BIN)/pytest --numprocesses $(WORKERS) -m "not ($(FULL))"

test-postgresql: .venv/dev-ready
	$(BIN)/pytest --numprocesses $(WORKERS) -m "not (sqlite or $(FULL))" --postgresql

test-full: .venv/frameworks-ready
	$(BIN)/pytest --numprocesses $(WORKERS) -m "$(MARK)"

check: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: .venv/dev-ready
	$(BIN)/python tests/references.py
	$(BIN)/remit profile schema > docs/agent-profile.schema.json

site: .venv/dev-ready
	$(BIN)/zensical build --clean --strict

# The simulation often waits, so four searches with their own seeds run at once.
soak: .venv/dev-ready
	echo 0 1000 2000 3000 | xargs -n 1 -P 4 $(BIN)/python tests/simulation/simulate.py 2500
	$(BIN)/python tests/durability/crashes.py every-boundary
	$(BIN)/python tests/durability/crashes.py random 1000
	$(BIN)/python tests/durability/mission_crashes.py 1
	$(BIN)/python tests/chaos.py 200

# ARGS go to every server and worker, as in ARGS="--profile clerk.json --model ROUTE".
cluster: .venv/dev-ready
	$(BIN)/python tests/fleet.py $(ARGS)

bench: $(addprefix bench-,$(ONLY))

# AgentDojo brings many packages of its own, so it gets its own environment.
bench-injection: .venv-agentdojo/ready
	.venv-agentdojo/bin/python benchmarks/injection.py

.venv-agentdojo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-agentdojo
	.venv-agentdojo/bin/pip install --quiet agentdojo==0.1.35 --editable .
	@touch $@

bench-%: .venv/dev-ready
	$(BIN)/python benchmarks/$*.py

bench-steps: .venv-peers/ready

bench-frameworks: .venv/frameworks-ready

.venv-peers/ready: benchmarks/step_support/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Remit into .venv"
	@$(INSTALL) ".[local,documents]"
	@touch $@

.venv/dev-ready: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[dev]"
	@touch $@ .venv/demo-ready

.venv/frameworks-ready: .venv/dev-ready
	$(INSTALL) ".[frameworks]"
	@touch $@
