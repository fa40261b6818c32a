# A thin layer over the CMake presets. Each target installs what it lacks.
PRESET ?= default
JOBS ?= $(shell nproc)
BUILD = $(if $(filter default,$(PRESET)),build,build-$(PRESET))
CTEST = KUBE_BIN="$$(scripts/kubernetes)" ctest --preset $(PRESET) -j 2

.PHONY: all configure demo test test-sanitized test-failover test-gang-kills test-oldest test-upgrade lint bench package image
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

# The unit tests under AddressSanitizer and UBSan. Unoptimised, the seeded ones are too slow for more than a few seeds.
SANITIZED = actors devices framework gangs kube packing planning policy queues storage
test-sanitized:
	@$(MAKE) --no-print-directory PRESET=asan configure
	cmake --build --preset asan -j $(JOBS) --target $(SANITIZED:%=%-test) simulation-test
	BERTH_SEEDS=20 build-asan/tests/simulation-test --gtest_brief=1 --gtest_filter='-FailoverCheck.*'
	BERTH_SEEDS=20 ctest --preset asan -j $(JOBS) -R "^($$(echo $(SANITIZED) | tr ' ' '|'))$$"

# The failover simulation with many more seeds than `make test` runs.
SEEDS ?= 20000
test-failover: configure
	cmake --build --preset $(PRESET) -j $(JOBS) --target failover-soak
	seq 0 1000 $$(($(SEEDS) - 1)) | xargs -P $(JOBS) -I {} env BERTH_SEED={} BERTH_SEEDS=1000 \
	  $(BUILD)/tests/failover-soak --gtest_brief=1 --gtest_filter='Failover.EveryPromise*'

# The leader is killed at every point of a gang's binding, with and without its ledger.
test-gang-kills: all
	@scripts/install-packages test
	KUBE_BIN="$$(scripts/kubernetes)" PYTHONPATH=tests/lab BERTH=$(abspath $(BUILD)/berth) BERTH_SEEDS=50 \
	  python3 tests/cluster/test_gangs.py -k successor

# A rolling upgrade from the last release, which is built from this repository's history.
PREVIOUS = 09c1a9a
build-$(PREVIOUS)/build/berth:
	mkdir -p build-$(PREVIOUS)
	git archive $(PREVIOUS) | tar -x -C build-$(PREVIOUS)
	$(MAKE) -C build-$(PREVIOUS) PRESET=default all

PREVIOUS_BERTH ?= build-$(PREVIOUS)/build/berth
test-upgrade: all $(PREVIOUS_BERTH)
	@scripts/install-packages test
	KUBE_BIN="$$(scripts/kubernetes)" PYTHONPATH=tests/lab BERTH=$(abspath $(BUILD)/berth) \
	  PREVIOUS_BERTH=$(abspath $(PREVIOUS_BERTH)) python3 tests/upgrade/test_upgrade.py

# The cluster tests that bear on the server's version, against the oldest one that Berth supports.
test-oldest: all
	@scripts/install-packages test
	programs="$$(scripts/kubernetes 1.30.3)" && \
	  KUBE_BIN="$$programs" ctest --preset $(PRESET) -R '^cluster-(drop_in|operator)$$'

lint: configure
	@scripts/install-packages lint
	cmake --build --preset default --target berth_proto
	scripts/lint

bench: all $(if $(filter previous,$(BENCH)),$(PREVIOUS_BERTH))
	@scripts/install-packages test
	cmake --build --preset default --target parse-speed gang-delay move-planning
	KUBE_BIN="$$(scripts/kubernetes)" PYTHONPATH=tests/lab PREVIOUS_BERTH=$(abspath $(PREVIOUS_BERTH)) \
	  python3 tests/bench/bench.py $(BENCH)

package: all
	@scripts/install-packages package
	cd build && cpack

image: all
	scripts/image.py $(BUILD)/berth $(BUILD)/berth-image.tar
