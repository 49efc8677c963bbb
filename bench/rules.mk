# Benchmarks. ONLY picks groups and ROWS picks rows by a part of their names. WITH adds allocators,
# each as [NAME=]PATH. AGAINST names the only ones to run beside ours, and such a run is not saved:
#     make bench ONLY=services ROWS=puma AGAINST=glibc,jemalloc
# SEEDS picks the patterns, as in 101-200, and WITH_MUSL adds allocators that are built for musl.
# ROUNDS replaces each group's own number of turns. JOBS rows that need one core run at a time.
WORKLOADS := $(patsubst bench/%,$(BUILD)/bench/%,\
	$(basename $(wildcard bench/*.c bench/*.cpp bench/services/*.cpp)))
WORKLOAD_FLAGS := -O2 -g -D_GNU_SOURCE -pthread $(WARNINGS) \
	$(addprefix -fno-builtin-,malloc calloc realloc free aligned_alloc posix_memalign)

$(BUILD)/bench/%: bench/%.c $(wildcard bench/*.h)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(WORKLOAD_FLAGS) $< -Wl,--as-needed -lm -ldl -o $@

# Only the API's workload takes anything from the archive, which leaves its malloc to the peer.
$(BUILD)/bench/%: bench/%.cpp bench/bench.h bench/containers.hpp $(BUILD)/libsgipool.a
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -Iinclude $(WORKLOAD_FLAGS) $< $(BUILD)/libsgipool.a -ldl -o $@

.PHONY: workloads bench bench-docs demo
workloads: all $(WORKLOADS)

# That group, if this run includes it.
chosen = $(filter $(1),$(or $(ONLY),$(1)))

bench:
	@scripts/install-packages build bench $(call chosen,services) $(call chosen,musl)
	@$(MAKE) -s workloads
	-@$(if $(call chosen,musl),$(MAKE) -s CC=musl-gcc BUILD=$(BUILD)/musl \
		$(addprefix $(BUILD)/musl/,libsgipool.so bench/pattern bench/owner))
	@scripts/fetch-glibc $(BUILD)/glibc || echo "Going on without a column for the newest glibc."
	@BUILD=$(BUILD) $(PYTHON) scripts/bench.py $(if $(AGAINST),--against '$(AGAINST)',--json $(BUILD)/bench.json) \
		--rows '$(ROWS)' $(addprefix --jobs ,$(JOBS)) $(addprefix --rounds ,$(ROUNDS)) \
		$(if $(SEEDS),--seeds '$(SEEDS)') $(addprefix --with-musl ,$(WITH_MUSL)) \
		$(addprefix --with ,$(WITH)) $(ONLY)

bench-docs:
	$(PYTHON) scripts/bench_docs.py $(BUILD)/bench.json

demo:
	@scripts/install-packages build demo
	@$(MAKE) -s all
	@echo "Lua building trees of small objects, without the library (glibc) and with it (sgipool):"
	@$(PYTHON) $(BUILD)/sgipool-compare --rounds 2 -- lua5.4 bench/programs/objects.lua
