# Each command makes its own virtual environment: all it needs is Python and a C compiler.

PYTHON ?= python3
VENV ?= .venv
DEMO_VENV ?= $(VENV)-demo
BENCH_VENV ?= $(VENV)-bench
GPU_VENV ?= $(VENV)-gpu
APPLICATIONS_VENV ?= $(VENV)-applications
OPTIMUM_VENV ?= $(VENV)-optimum
WHEEL_VENV ?= $(VENV)-wheel
export BROWSER_VENV ?= $(VENV)-browser
CONDA ?= micromamba
FUZZ_SECONDS ?= 900
HEAVY = pytest --quiet -m full -r fEs --durations 10

.PHONY: help demo test test-full test-windows lint bench bench-gpu sanitize fuzz wheel
.PHONY: wheel-browser demo-browser test-browser bench-browser

help:
	@echo "make demo          search a few sentences by meaning, with MiniLM"
	@echo "make test          the linters, the type checker and the tests"
	@echo "make test-full     those, and the heavy tests on the corpus of real models"
	@echo "make test-windows  a Windows wheel, built by MinGW and tested under Wine"
	@echo "make bench         every benchmark, against onnxruntime and OpenVINO"
	@echo "make bench-gpu     the GPU, against onnxruntime's WebGPU provider and the CPU"
	@echo "make sanitize      the kernel and operator tests under AddressSanitizer and UBSan"
	@echo "make fuzz          fuzz the file reader and the native steps, for FUZZ_SECONDS each"
	@echo "make wheel         an sdist, and a wheel built from it, in dist/"
	@echo "make wheel-browser, demo-browser, test-browser or bench-browser: the same for Pyodide"

demo: $(DEMO_VENV)/installed
	$(DEMO_VENV)/bin/python setup.py --quiet build_ext --inplace
	$(DEMO_VENV)/bin/python -m examples.semantic_search

test: lint
	PYONNX_WERROR=1 $(VENV)/bin/python setup.py --quiet build_ext --inplace
	$(VENV)/bin/python -m mypy.stubtest --ignore-missing-stub --ignore-disjoint-bases \
		pyonnx.backends.cpu.kernels
	$(VENV)/bin/pytest --quiet -n 2

test-full: test $(APPLICATIONS_VENV)/installed $(OPTIMUM_VENV)/installed
	$(VENV)/bin/python -m benchmarks.corpus
	$(VENV)/bin/python -m benchmarks.folders
	$(VENV)/bin/$(HEAVY) -n 2 $(addprefix --ignore tests/,applications browser platforms)
	$(APPLICATIONS_VENV)/bin/$(HEAVY) tests/applications --ignore tests/applications/test_optimum.py
	$(OPTIMUM_VENV)/bin/$(HEAVY) tests/applications/test_optimum.py
	$(MAKE) test-browser
	$(VENV)/bin/$(HEAVY) -n 2 --dist loadfile tests/platforms

test-windows: $(VENV)/installed
	$(VENV)/bin/python setup.py --quiet build_ext --inplace
	$(VENV)/bin/$(HEAVY) tests/platforms/test_windows.py

lint: $(VENV)/installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	PATH="$(abspath $(VENV))/bin:$$PATH" cython-lint pyonnx/backends/cpu/kernels/*/*.p[xy][dx]
	$(VENV)/bin/lint-imports
	$(VENV)/bin/mypy

bench: $(BENCH_VENV)/installed
	$(BENCH_VENV)/bin/python setup.py --quiet build_ext --inplace
	$(BENCH_VENV)/bin/python -m benchmarks.compare --chart build/speed.svg
	$(BENCH_VENV)/bin/python -m benchmarks.compare --threads 1 --set twelve
	$(BENCH_VENV)/bin/python -m benchmarks.compare --isa avx2 resnet50 mobilenetv2 piper magika
	$(BENCH_VENV)/bin/python -m benchmarks.classical
	$(BENCH_VENV)/bin/python -m benchmarks.precision
	$(BENCH_VENV)/bin/python -m benchmarks.quantising
	$(BENCH_VENV)/bin/python -m benchmarks.generation
	$(BENCH_VENV)/bin/python -m benchmarks.kernels
	$(BENCH_VENV)/bin/python -m benchmarks.rounding
	$(BENCH_VENV)/bin/python -m benchmarks.startup
	$(BENCH_VENV)/bin/python -m benchmarks.scaling
	$(BENCH_VENV)/bin/python -m benchmarks.neighbours
	$(BENCH_VENV)/bin/python -m benchmarks.overheads
	$(BENCH_VENV)/bin/python -m benchmarks.operators
	$(MAKE) bench-browser

bench-gpu: $(GPU_VENV)/installed
	$(GPU_VENV)/bin/python setup.py --quiet build_ext --inplace
	$(GPU_VENV)/bin/python -m benchmarks.gpu

sanitize: $(VENV)/installed
	$(VENV)/bin/python -m tests.sanitize

fuzz: $(VENV)/installed
	$(VENV)/bin/python setup.py --quiet build_ext --inplace
	$(VENV)/bin/python -m pip install --quiet --group fuzz
	$(VENV)/bin/python -m tests.fuzz.files $(FUZZ_SECONDS)
	$(VENV)/bin/python -m tests.fuzz.graphs $(FUZZ_SECONDS)

wheel: $(WHEEL_VENV)/installed
	rm -rf dist
	$(WHEEL_VENV)/bin/python -m build
	PATH="$(abspath $(WHEEL_VENV))/bin:$$PATH" $(WHEEL_VENV)/bin/auditwheel \
		repair --wheel-dir dist dist/*.whl
	rm dist/*-linux_*.whl

wheel-browser: $(BROWSER_VENV)/installed
	$(BROWSER_VENV)/bin/python -m browser.wheel

demo-browser: wheel-browser
	$(BROWSER_VENV)/bin/python -m browser.site

test-browser: $(VENV)/installed $(BROWSER_VENV)/ml_dtypes-built
	$(VENV)/bin/python setup.py --quiet build_ext --inplace
	$(MAKE) wheel-browser
	$(VENV)/bin/$(HEAVY) -n 2 tests/browser

bench-browser: wheel-browser
	$(BROWSER_VENV)/bin/python -m benchmarks.browser

# A cross compiler, Node, and a Python of Pyodide's version.
$(BROWSER_VENV)/bin/clang:
	$(CONDA) create --yes --quiet --prefix $(abspath $(BROWSER_VENV)) \
		--override-channels --channel conda-forge emscripten=4.0.9 nodejs=26 python=3.14 "pip>=25.1"

$(BROWSER_VENV)/installed: pyproject.toml browser/package.json | $(BROWSER_VENV)/bin/clang
	$(@D)/bin/python -m pip install --quiet --group browser
	$(@D)/bin/python -m pip download --quiet --group pyodide --no-deps --dest $(@D)/wheels \
		--only-binary :all: --platform pyemscripten_2026_0_wasm32
	cp browser/package.json $(@D)
	PATH="$(abspath $(@D))/bin:$$PATH" npm install --silent --ignore-scripts --no-audit --prefix $(@D)
	touch $@

# onnx imports it, and PyPI has no wheel of it for Pyodide. This is the version that Pyodide ships.
$(BROWSER_VENV)/ml_dtypes-built: | $(BROWSER_VENV)/installed
	$(@D)/bin/python -m browser.wheel ml_dtypes==0.5.4
	touch $@

$(VENV)/installed: GROUP = test
$(DEMO_VENV)/installed: GROUP = demo
$(BENCH_VENV)/installed: GROUP = bench
$(GPU_VENV)/installed: GROUP = bench-gpu
$(APPLICATIONS_VENV)/installed: GROUP = applications
$(OPTIMUM_VENV)/installed: GROUP = optimum
$(WHEEL_VENV)/installed: GROUP = wheel

# The package itself is used from the checkout, so all environments share one build of the kernels.
%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet "pip>=25.1"
	$*/bin/python -m pip install --quiet --group $(GROUP)
	$(if $(filter bench,$(GROUP)),$*/bin/python -m pip uninstall --quiet --yes openvino-telemetry)
	touch $@
