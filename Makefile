PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock
export OLLAYA_TEST_CACHE ?= $(HOME)/.cache/ollaya-tests
LLAMA := $(OLLAYA_TEST_CACHE)/llama
PAGE_TOOLS := tests/browser/node_modules
FUZZ_SECONDS ?= 120
TICKET := I was charged twice this month and I am annoyed. Refund the second charge today or I will move to another provider.

.PHONY: demo test test-full lint verify bench soak fuzz

demo: $(VENV)/.base
	$(BIN)/ollaya run duo:en --preset triage "$(TICKET)"

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto --maxprocesses 4

test-full: $(VENV)/.full $(PAGE_TOOLS)
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow" tests/full tests/browser

lint: $(VENV)/.test $(PAGE_TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(PAGE_TOOLS)/.bin/tsc --project tests/browser
	$(PAGE_TOOLS)/.bin/biome check --error-on-warnings --config-path tests/browser ollaya/server/page

verify: $(VENV)/.full
	$(BIN)/pytest -q -m slow tests/full
	$(BIN)/pytest -q -s -o faulthandler_timeout=0 tests/verify

bench: $(VENV)/.full
	$(BIN)/python -m tests.bench

soak: $(VENV)/.test
	$(BIN)/python -m tests.soak

fuzz: $(VENV)/.test
	$(INSTALL) atheris schemathesis
	for target in $$(ls fuzz/corpus); do $(BIN)/python -m fuzz $$target $(FUZZ_SECONDS) || exit; done
	$(BIN)/python -m fuzz.api
	$(BIN)/python -m fuzz.sockets $$((5 * $(FUZZ_SECONDS)))

$(PAGE_TOOLS): tests/browser/package.json
	cd tests/browser && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@

$(VENV)/.base: pyproject.toml requirements.lock
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Ollaya needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.test: $(VENV)/.base
	$(INSTALL) pytest pytest-trio pytest-xdist hypothesis jsonschema ruff mypy
	touch $@

# llama.cpp takes minutes to compile, so its wheel is kept, with the source that has the converter.
$(VENV)/.full: $(VENV)/.test
	$(INSTALL) build pydantic typesafe-sdk ollama jevcompat pytest-jev torch transformers laya onnxscript scikit-learn sentencepiece pandas mcp sentence-transformers gliclass playwright
	$(INSTALL) --no-deps decider-ai
	ls $(LLAMA)/*.tar.gz >/dev/null 2>&1 || $(BIN)/pip download --quiet --constraint requirements.lock --no-deps --no-binary llama-cpp-python --dest $(LLAMA) llama-cpp-python
	ls $(LLAMA)/*.whl >/dev/null 2>&1 || CMAKE_BUILD_PARALLEL_LEVEL=$$(getconf _NPROCESSORS_ONLN) $(BIN)/pip wheel --quiet --no-deps --wheel-dir $(LLAMA) $(LLAMA)/*.tar.gz
	$(INSTALL) $(LLAMA)/*.whl
	touch $@
