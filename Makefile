# A thin layer over the CMake presets. Each target installs what it lacks.
PRESET ?= default
JOBS ?= $(shell nproc)
CTEST = KUBE_BIN="$$(scripts/kubernetes)" ctest --preset $(PRESET) -j 2

.PHONY: all configure demo test lint bench package
all: configure
	cmake --build --preset $(PRESET) -j $(JOBS) --target berth

configure:
	@scripts/install-packages build
ifeq ($(PRESET),tsan)
	@scripts/caf-for-tsan build-tsan/caf
endif
	@cmake --preset $(PRESET) --log-level=WARNING

demo: all
	build/berth simulate -f examples/demo --html build/demo.html
	@echo "The same as a page: build/demo.html"

test: configure
	@scripts/install-packages test
	cmake --build --preset $(PRESET) -j $(JOBS)
	$(CTEST)
	@KUBE_BIN="$$(scripts/kubernetes)" python3 tests/lab/programs.py || test $$? = 77

lint: configure
	@scripts/install-packages lint
	cmake --build --preset default --target berth_proto
	scripts/lint

bench: all
	@scripts/install-packages test
	cmake --build --preset default --target parse-speed
	KUBE_BIN="$$(scripts/kubernetes)" PYTHONPATH=tests/lab python3 tests/bench/bench.py $(BENCH)

package: all
	@scripts/install-packages package
	cd build && cpack
