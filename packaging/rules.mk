# Installing, the Debian packages and the tarball.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
LIBEXECDIR ?= $(PREFIX)/libexec
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man

HEADERS := $(notdir $(wildcard include/*))
LIBRARY := libsgipool.so.$(VERSION)
# glibc's loader finds libraries in /usr/local/lib only through its cache.
REFRESH_CACHE = if [ $(LIBC) = glibc ] && [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then \
	/sbin/ldconfig; fi

# Installed files find each other by relative paths, so that the prefix may move.
relative = $$(packaging/relative-path '$(DESTDIR)$(1)' '$(DESTDIR)$(2)')
DESCRIPTIONS := pkgconfig/sgipool.pc cmake/sgipool/sgipool-config.cmake \
	cmake/sgipool/sgipool-config-version.cmake

.PHONY: install uninstall deb deb-native dist
install: all
	install -d '$(DESTDIR)$(BINDIR)' '$(DESTDIR)$(LIBDIR)' '$(DESTDIR)$(INCLUDEDIR)' \
		'$(DESTDIR)$(LIBEXECDIR)' '$(DESTDIR)$(MANDIR)/man1' '$(DESTDIR)$(MANDIR)/man7'
	install -m 644 $(BUILD)/libsgipool.so '$(DESTDIR)$(LIBDIR)/$(LIBRARY)'
	ln -sf $(LIBRARY) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libsgipool.so'
	install -m 644 $(BUILD)/libsgipool.a '$(DESTDIR)$(LIBDIR)'
	install -m 644 $(addprefix include/,$(HEADERS)) '$(DESTDIR)$(INCLUDEDIR)'
	install -m 755 $(BUILD)/sgipool-inspect '$(DESTDIR)$(BINDIR)'
	install -m 755 $(BUILD)/sgipool-measure '$(DESTDIR)$(LIBEXECDIR)'
	install -D -m 644 -t '$(DESTDIR)$(LIBEXECDIR)/sgipool_comparison' $(COMPARE_MODULES)
	install -m 644 packaging/sgipool-compare.1 packaging/sgipool-inspect.1 '$(DESTDIR)$(MANDIR)/man1'
	install -m 644 packaging/sgipool.7 '$(DESTDIR)$(MANDIR)/man7'
	for file in $(DESCRIPTIONS); do \
		sed -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
			-e 's|dir=$(PREFIX)/|dir=$${prefix}/|; s|@PREFIX@|$(PREFIX)|' \
			-e 's|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|' \
			-e "s|@LIB_TO_INCLUDE@|$(call relative,$(LIBDIR),$(INCLUDEDIR))|" "packaging/$${file##*/}.in" | \
			install -D -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)'/$$file || exit; \
	done
	sed -e "/^LIBRARY = /s|with_name.*|parent / \"$(call relative,$(BINDIR),$(LIBDIR))/$(SONAME)\"|" \
		-e "/^MEASURE = /s|with_name.*|parent / \"$(call relative,$(BINDIR),$(LIBEXECDIR))/sgipool-measure\"|" \
		scripts/sgipool_compare.py | install -m 755 /dev/stdin '$(DESTDIR)$(BINDIR)/sgipool-compare'
	$(REFRESH_CACHE)

uninstall:
	rm -rf '$(DESTDIR)$(LIBEXECDIR)/sgipool_comparison' '$(DESTDIR)$(LIBDIR)/cmake/sgipool'
	rm -f $(foreach name,$(LIBRARY) $(SONAME) libsgipool.so libsgipool.a $(DESCRIPTIONS), \
		'$(DESTDIR)$(LIBDIR)/$(name)') $(foreach name,$(HEADERS),'$(DESTDIR)$(INCLUDEDIR)/$(name)') \
		'$(DESTDIR)$(BINDIR)/sgipool-compare' '$(DESTDIR)$(LIBEXECDIR)/sgipool-measure' \
		'$(DESTDIR)$(BINDIR)/sgipool-inspect' '$(DESTDIR)$(MANDIR)/man1/sgipool-inspect.1' \
		'$(DESTDIR)$(MANDIR)/man1/sgipool-compare.1' '$(DESTDIR)$(MANDIR)/man7/sgipool.7'
	$(REFRESH_CACHE)

# A library takes on the symbol versions of the glibc that it is linked with, so these use an old one.
dist:
	@rm -rf build/dist
	scripts/in-debian bullseye 'build deb' packaging/build-dist $(VERSION) build/dist
	mkdir -p '$(BUILD)' && cp build/dist/*.tar.gz '$(BUILD)'

deb:
	@rm -rf build/deb
	scripts/in-debian bullseye 'build deb' MAINTAINER="$$MAINTAINER" \
		packaging/build-deb $(VERSION) $(ABI) build/deb
	mkdir -p '$(BUILD)' && cp build/deb/*.deb '$(BUILD)'

deb-native:
	@scripts/install-packages build deb
	packaging/build-deb $(VERSION) $(ABI) '$(BUILD)'
