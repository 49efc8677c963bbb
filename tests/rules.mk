# Tests. TESTS passes words to pytest, such as a folder or "-k fork".
UNITS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*.c))
UNIT_OBJECTS := $(call objects,$(STATIC_ONLY) $(filter-out src/alloc/process.c,$(CORE)))
PYTEST = CC='$(CC)' CXX='$(CXX)' BUILD='$(BUILD)' $(PYTHON) -m pytest

$(BUILD)/unit/%: tests/unit/%.c tests/unit/unit.h $(UNIT_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(CFLAGS) $(filter-out %.h,$^) -lcmocka $(LIBS) -o $@ \
		$(if $(filter faults,$*),-Xlinker --wrap=syscall_raw)

.PHONY: units test-build test test-programs test-soak test-aarch64 test-musl test-platforms \
	test-platforms-quick lint
units: $(UNITS)

test-build: all
	$(MAKE) BUILD=$(BUILD)/checked CHECKED=1 all units

test:
	@scripts/install-packages build test monitoring cmake runtimes
	@$(MAKE) -s -j$(shell nproc) test-build
	$(PYTEST) -m 'not (slow or soak or package or aarch64)' $(TESTS)

# As in a container, where the library does without the calls that a filter may kill for.
.PHONY: test-seccomp
test-seccomp:
	@scripts/install-packages build test monitoring cmake runtimes
	@$(MAKE) -s -j$(shell nproc) all checked
	$(CC) $(WARNINGS) $(CFLAGS) tests/stacks/filtered.c -o $(BUILD)/filtered
	$(BUILD)/filtered env $(PYTEST) -o 'testpaths=tests/stacks tests/oom tests/reports' $(TESTS)

test-programs:
	@scripts/install-packages build test && scripts/install-packages programs
	@$(MAKE) -s all checked
	$(PYTEST) tests/programs $(TESTS)

test-soak: all checked
	$(PYTEST) -s -m soak tests/stress

test-aarch64:
	@scripts/install-packages build test aarch64
	$(MAKE) -s -j$(shell nproc) BUILD=$(BUILD)/aarch64 CC=aarch64-linux-gnu-gcc all checked
	CC=aarch64-linux-gnu-gcc BUILD=$(BUILD)/aarch64 \
		EMULATOR='qemu-aarch64 -L /usr/aarch64-linux-gnu' $(PYTHON) -m pytest tests/contract

MUSL_TESTS := contract lifecycle misuse oom musl \
	$(patsubst %,reports/test_%.py,background growth inspect interval metrics)
test-musl:
	@scripts/install-packages build test musl
	$(MAKE) -s -j$(shell nproc) BUILD=$(BUILD)/musl CC=musl-gcc WERROR=1 all checked
	CC=musl-gcc BUILD=$(BUILD)/musl $(PYTHON) -m pytest \
		-o 'testpaths=$(addprefix tests/,$(MUSL_TESTS))' $(TESTS)

PLATFORMS ?= old new aarch64 $(if $(filter %-quick,$@),,musl) package
test-platforms test-platforms-quick:
	@scripts/install-packages build test trees lintian
	@tests/platforms/run $(if $(filter %-quick,$@),quick,full) '$(PLATFORMS)' $(TESTS)

lint:
	@scripts/install-packages build test lint
	scripts/lint
