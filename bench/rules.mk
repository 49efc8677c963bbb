# Benchmarks. ONLY picks groups and ROWS picks rows by a part of their names. WITH adds allocators,
# each as [NAME=]PATH. AGAINST names the only ones to run beside ours, and such a run is not saved:
#     make bench ONLY=services ROWS=puma AGAINST=glibc,jemalloc
# ROUNDS replaces each group's own number of turns, and RERUNS is how many further attempts at
# disturbed rows a group gets.
WORKLOADS := $(patsubst bench/%,$(BUILD)/bench/%,\
	$(basename $(wildcard bench/*.c bench/*.cpp bench/services/*.cpp)))
WORKLOAD_FLAGS := -O2 -g -D_GNU_SOURCE -pthread $(WARNINGS) \
	$(addprefix -fno-builtin-,malloc calloc realloc free aligned_alloc)

$(BUILD)/bench/%: bench/%.c bench/bench.h
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(WORKLOAD_FLAGS) $< -o $@

# Only the API's workload takes anything from the archive, which leaves its malloc to the peer.
$(BUILD)/bench/%: bench/%.cpp bench/bench.h bench/containers.hpp $(BUILD)/libsgipool.a
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -Iinclude $(WORKLOAD_FLAGS) $< $(BUILD)/libsgipool.a -ldl -o $@

.PHONY: workloads bench bench-docs demo
workloads: all $(WORKLOADS)

bench:
	@scripts/install-packages build bench $(if $(ONLY),$(filter services,$(ONLY)),services)
	@$(MAKE) -s workloads
	@scripts/fetch-glibc $(BUILD)/glibc || echo "Going on without a column for the newest glibc."
	@BUILD=$(BUILD) $(PYTHON) scripts/bench.py $(if $(AGAINST),--against '$(AGAINST)',--json $(BUILD)/bench.json) \
		--rows '$(ROWS)' $(addprefix --reruns ,$(RERUNS)) $(addprefix --rounds ,$(ROUNDS)) \
		$(addprefix --with ,$(WITH)) $(ONLY)

bench-docs:
	$(PYTHON) scripts/bench_docs.py $(BUILD)/bench.json

demo:
	@scripts/install-packages build demo
	@$(MAKE) -s all
	@echo "Lua building trees of small objects, without the library (glibc) and with it (sgipool):"
	@$(PYTHON) $(BUILD)/sgipool-compare --rounds 2 -- lua5.4 bench/programs/objects.lua
