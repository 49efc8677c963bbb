# Tests on a real kernel, in a virtual machine. VM_KERNEL needs NVMe and ext4 built in.
VM_KERNEL ?= $(BUILD)/vm/vmlinuz
VM_QUICK := four_leakers or version_2 and (tmpfs or lowered or small_bystander or page_cache)
VM_PYTEST = PYTHONPATH=tests VM_KERNEL='$(VM_KERNEL)' $(PYTEST)

.PHONY: vm-build test-vm test-vm-quick
vm-build:
	@scripts/install-packages build test vm
	@$(MAKE) -s -j$(shell nproc) all checked
	@test -f $(VM_KERNEL) || tests/vm/get-kernel $(VM_KERNEL)

test-vm-quick: vm-build
	$(VM_PYTEST) tests/vm -k '$(VM_QUICK)' $(TESTS)

test-vm: vm-build
	$(VM_PYTEST) tests/vm $(TESTS)
	$(VM_PYTEST) -p vm.guest_plugin --huge-pages always tests/memory $(TESTS)
	$(VM_PYTEST) -p vm.guest_plugin --huge-pages never tests/memory $(TESTS)
