# install, uninstall and dist, and the manual page that is made from the settings table.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man
CC_FOR_BUILD ?= cc

HEADERS := $(wildcard include/librepl/*.h)
PAGES := $(wildcard man/*.[1357]) $(BUILD)/man/librepl.conf.5
FUNCTION_PAGES := $(filter %.3,$(PAGES))
CMAKE_FILES := librepl-config.cmake librepl-config-version.cmake
# A section 3 page also answers to each function in its NAME section.
aliases_in = sed -n '/^\.Sh NAME/,/^\.Nd/s/^\.Nm \([a-z0-9_]*\).*/\1/p' $(1)
# snappy's own file leaves out the C++ runtime, which a static link must name after it.
SNAPPY_LIBS = $(if $(filter snappy,$(CODECS)),$(strip $(call libs_of,snappy)) -lstdc++ -lm)
FILL = sed -e 's|@VERSION@|$(VERSION)|g; s|@MAJOR@|$(MAJOR)|g; s|@PREFIX@|$(PREFIX)|g' \
	-e 's|@LIBDIR@|$(LIBDIR)|g; s|@INCLUDEDIR@|$(INCLUDEDIR)|g' \
	-e 's|@REQUIRES@|$(strip zlib liblz4 $(filter-out snappy,$(CODECS)))|g' \
	-e 's|@PRIVATE_LIBS@|$(SNAPPY_LIBS)|g; s|@HOST_LIBS@|$(HOST_LIBS)|g'

.PHONY: manual install uninstall dist
manual: $(PAGES)

$(BUILD)/man/librepl.conf.5: man/settings_page.c man/librepl.conf.5.in \
		$(wildcard lib/base/settings/*.def)
	@mkdir -p $(@D)
	$(call say,GEN) $(CC_FOR_BUILD) -std=c11 -Iinclude -Ilib -o $(@D)/settings_page $< && \
		$(@D)/settings_page <man/librepl.conf.5.in >$@

install: all manual
	install -d "$(DESTDIR)$(BINDIR)" "$(DESTDIR)$(INCLUDEDIR)/librepl" \
		"$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(LIBDIR)/cmake/librepl"
	install -m 755 $(PROGRAMS) "$(DESTDIR)$(BINDIR)"
	install -m 644 $(HEADERS) "$(DESTDIR)$(INCLUDEDIR)/librepl"
	install -m 644 $(LIBRARIES:%=$(BUILD)/%.a) "$(DESTDIR)$(LIBDIR)"
	set -e; for name in $(LIBRARIES:%=%.so); do \
		install -m 755 $(BUILD)/$$name "$(DESTDIR)$(LIBDIR)/$$name.$(VERSION)"; \
		ln -sf $$name.$(VERSION) "$(DESTDIR)$(LIBDIR)/$$name.$(MAJOR)"; \
		ln -sf $$name.$(MAJOR) "$(DESTDIR)$(LIBDIR)/$$name"; done
	@$(FILL) examples/host/librepl-host.pc.in >"$(DESTDIR)$(LIBDIR)/pkgconfig/librepl-host.pc"
	@$(FILL) lib/librepl.pc.in >"$(DESTDIR)$(LIBDIR)/pkgconfig/librepl.pc"
	@set -e; for file in $(CMAKE_FILES); do \
		$(FILL) lib/$$file.in >"$(DESTDIR)$(LIBDIR)/cmake/librepl/$$file"; done
	@set -e; for page in $(PAGES); do dir="$(DESTDIR)$(MANDIR)/man$${page##*.}"; \
		install -d "$$dir"; install -m 644 $$page "$$dir"; done
	@set -e; for page in $(FUNCTION_PAGES); do for name in $$($(call aliases_in,$$page)); do \
		test man/$$name.3 = $$page || ln -sf $${page#man/} "$(DESTDIR)$(MANDIR)/man3/$$name.3"; \
		done; done

uninstall:
	rm -f $(foreach name,$(notdir $(PROGRAMS)),"$(DESTDIR)$(BINDIR)/$(name)")
	rm -f $(foreach name,$(LIBRARIES),"$(DESTDIR)$(LIBDIR)/pkgconfig/$(name).pc" \
		$(foreach suffix,a so so.$(MAJOR) so.$(VERSION),"$(DESTDIR)$(LIBDIR)/$(name).$(suffix)"))
	rm -rf "$(DESTDIR)$(INCLUDEDIR)/librepl" "$(DESTDIR)$(LIBDIR)/cmake/librepl"
	@for page in $(notdir $(PAGES)); do rm -f "$(DESTDIR)$(MANDIR)/man$${page##*.}/$$page"; done
	@for name in $$($(call aliases_in,$(FUNCTION_PAGES))); do \
		rm -f "$(DESTDIR)$(MANDIR)/man3/$$name.3"; done

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=librepl-$(VERSION)/ -o $(BUILD)/librepl-$(VERSION).tar.gz HEAD
