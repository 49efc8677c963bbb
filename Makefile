VERSION := $(shell sed -n 's/.*SGIPOOL_VERSION "\(.*\)"/\1/p' include/sgipool.h)
# Raise it with the layout in sgipool_list.h. The Debian package takes its name from it.
ABI := 1
SONAME := libsgipool.so.$(ABI)
BUILD ?= build

CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)
PYTHON ?= /usr/bin/python3

WARNINGS := -Wall -Wextra -Wshadow $(if $(WERROR),-Werror)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DSGIPOOL_BUILDING -Isrc -Iinclude
# After the user's flags, because the library needs them. Without -fno-builtin, the compiler turns
# calloc into a call to itself. Handlers throw through our frames, so those need unwind tables.
REQUIRED := -fPIC -fvisibility=hidden -fno-plt -fno-semantic-interposition -fno-lto \
	-fasynchronous-unwind-tables -foptimize-sibling-calls $(addprefix -fno-builtin-,malloc calloc realloc free) \
	$(if $(CHECKED),-DSGIPOOL_CHECKED)
# Nothing may unload an allocator.
# Start-up edits our symbol table, which must therefore share no page with code.
# Sorting puts BULKY variables last.
LINK := -shared -static-libgcc -Wl,-soname,$(SONAME) -Wl,--version-script=preload/exports.map \
	-Wl,-Bsymbolic-functions,--hash-style=gnu,-z,now,-z,relro,-z,nodelete,-z,separate-code,-z,defs \
	-Wl,--sort-section=name
LIBS := -pthread -Wl,--as-needed -ldl

# musl has no macro of its own. Each libc's folder has files named native*, and only one set is built.
LIBC := $(if $(filter __GLIBC__,$(shell $(CC) $(CPPFLAGS) -dM -E -include limits.h -xc /dev/null)),glibc,musl)
SOURCES := $(filter-out $(if $(CHECKED),,$(wildcard src/*/validate.c)) \
	$(if $(filter musl,$(LIBC)),src/glibc/native% preload/extensions.c,src/musl/%), \
	$(sort $(wildcard preload/*.c src/*/*.c)))
SHARED_ONLY := $(filter preload/% src/libc/next% %/native_next.c,$(SOURCES))
STATIC_ONLY := src/$(LIBC)/native_linked.c
CORE := $(filter-out $(SHARED_ONLY) $(STATIC_ONLY),$(SOURCES))
ifeq ($(LIBC),musl)
LANGUAGE += -include src/musl/prelude.h -idirafter $(BUILD)/kernel
LINK += -Wl,--eh-frame-hdr # which musl-gcc leaves out
KERNEL_HEADERS := $(BUILD)/kernel
endif
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

.PHONY: all checked clean
all: $(BUILD)/libsgipool.so $(BUILD)/libsgipool.a $(BUILD)/sgipool-inspect $(BUILD)/sgipool-compare

# musl-gcc hides all of the machine's headers, and with them the kernel's.
$(BUILD)/kernel:
	mkdir -p $@
	ln -sf /usr/include/linux /usr/include/asm-generic \
		$(firstword $(wildcard /usr/include/$(shell $(CC) -dumpmachine)/asm) /usr/include/asm) $@

$(BUILD)/obj/%.o: %.c Makefile | $(KERNEL_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(REQUIRED) -MMD -MP -c $< -o $@

$(BUILD)/libsgipool.so: $(call objects,$(SHARED_ONLY) $(CORE)) preload/exports.map
	$(CC) $(CFLAGS) $(LDFLAGS) $(LINK) $(filter %.o,$^) $(LIBS) -o $@
	rm -f $@.* && ln -s libsgipool.so $(BUILD)/$(SONAME)

# One object, so that the constructor always comes along and only the API's names are global.
$(BUILD)/libsgipool.a: $(call objects,$(STATIC_ONLY) $(CORE))
	$(CC) -r -nostdlib $^ -o $(BUILD)/obj/sgipool.o
	$(OBJCOPY) --localize-hidden $(BUILD)/obj/sgipool.o
	$(AR) rcs $@ $(BUILD)/obj/sgipool.o

$(BUILD)/sgipool-inspect: $(call objects,$(sort $(wildcard inspect/*.c)) src/base/parse.c)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@

$(BUILD)/sgipool-measure: scripts/measure.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $< -o $@

COMPARE_MODULES := $(wildcard scripts/sgipool_comparison/*.py)
$(BUILD)/sgipool-compare: scripts/sgipool_compare.py $(BUILD)/sgipool-measure $(COMPARE_MODULES)
	install -D -m 644 -t $(BUILD)/sgipool_comparison $(COMPARE_MODULES)
	install -m 755 $< $@

checked:
	$(MAKE) BUILD=$(BUILD)/checked CHECKED=1 all

clean:
	rm -rf $(BUILD)

include bench/rules.mk tests/rules.mk tests/vm/rules.mk packaging/rules.mk
-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d)
