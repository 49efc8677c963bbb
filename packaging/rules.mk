# Installing, and the Debian packages.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
LIBEXECDIR ?= $(PREFIX)/libexec
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man

HEADERS := $(notdir $(wildcard include/*))
LIBRARY := libsgipool.so.$(VERSION)
# The loader finds libraries in /usr/local/lib only through its cache.
REFRESH_CACHE = if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then /sbin/ldconfig; fi

.PHONY: install uninstall deb deb-native
install: all
	install -d '$(DESTDIR)$(BINDIR)' '$(DESTDIR)$(LIBDIR)/pkgconfig' '$(DESTDIR)$(INCLUDEDIR)' \
		'$(DESTDIR)$(LIBEXECDIR)' '$(DESTDIR)$(MANDIR)/man1' '$(DESTDIR)$(MANDIR)/man7'
	install -m 644 $(BUILD)/libsgipool.so '$(DESTDIR)$(LIBDIR)/$(LIBRARY)'
	ln -sf $(LIBRARY) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libsgipool.so'
	install -m 644 $(BUILD)/libsgipool.a '$(DESTDIR)$(LIBDIR)'
	install -m 644 $(addprefix include/,$(HEADERS)) '$(DESTDIR)$(INCLUDEDIR)'
	install -m 755 $(BUILD)/sgipool-measure '$(DESTDIR)$(LIBEXECDIR)'
	install -D -m 644 -t '$(DESTDIR)$(LIBEXECDIR)/sgipool_comparison' $(COMPARE_MODULES)
	install -m 644 packaging/sgipool-compare.1 '$(DESTDIR)$(MANDIR)/man1'
	install -m 644 packaging/sgipool.7 '$(DESTDIR)$(MANDIR)/man7'
	sed -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
		packaging/sgipool.pc.in | install -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/pkgconfig/sgipool.pc'
	sed -e 's|^LIBRARY = .*|LIBRARY = Path("$(LIBDIR)/$(SONAME)")|' \
		-e 's|^MEASURE = .*|MEASURE = Path("$(LIBEXECDIR)/sgipool-measure")|' \
		scripts/sgipool_compare.py | install -m 755 /dev/stdin '$(DESTDIR)$(BINDIR)/sgipool-compare'
	$(REFRESH_CACHE)

uninstall:
	rm -rf '$(DESTDIR)$(LIBEXECDIR)/sgipool_comparison'
	rm -f $(foreach name,$(LIBRARY) $(SONAME) libsgipool.so libsgipool.a pkgconfig/sgipool.pc, \
		'$(DESTDIR)$(LIBDIR)/$(name)') $(foreach name,$(HEADERS),'$(DESTDIR)$(INCLUDEDIR)/$(name)') \
		'$(DESTDIR)$(BINDIR)/sgipool-compare' '$(DESTDIR)$(LIBEXECDIR)/sgipool-measure' \
		'$(DESTDIR)$(MANDIR)/man1/sgipool-compare.1' '$(DESTDIR)$(MANDIR)/man7/sgipool.7'
	$(REFRESH_CACHE)

# A library takes on the symbol versions of the glibc that it is linked with, so this uses an old one.
deb:
	@rm -rf build/deb
	scripts/in-debian bullseye 'build deb' MAINTAINER="$$MAINTAINER" \
		packaging/build-deb $(VERSION) $(ABI) build/deb
	mkdir -p '$(BUILD)' && cp build/deb/*.deb '$(BUILD)'

deb-native:
	@scripts/install-packages build deb
	packaging/build-deb $(VERSION) $(ABI) '$(BUILD)'
