# What `make install` adds to the executable.

bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
fishcompletiondir = $(datadir)/fish/vendor_completions.d
systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d

generated = deploy/generated
sysusers_DATA = deploy/sysusers/postern.conf
dist_pkgdata_DATA = deploy/serve.yaml
dist_doc_DATA = README.md CHANGELOG.md SECURITY.md
# These keep their places beside README.md, so that the manual's links hold.
manual_folders = docs deploy conf/presets conf/profiles

# Man pages and completions come from the executable's own help.
all-local: $(generated)/stamp
$(generated)/stamp: postern$(EXEEXT) $(wildcard $(srcdir)/scripts/reference/*.*)
	$(AM_V_GEN)rm -rf $(generated) && \
	PYTHONPATH=$(srcdir)/scripts $(PYTHON) -B -m reference ./postern$(EXEEXT) $(generated) && touch $@

clean-local:
	rm -rf $(generated)

# The unit and the profile name $(bindir), which is settled only now.
install-data-local: $(generated)/stamp
	$(INSTALL_DATA) -D -t '$(DESTDIR)$(mandir)/man1' $(generated)/*.1
	$(INSTALL_DATA) -D $(generated)/postern.bash '$(DESTDIR)$(bashcompletiondir)/postern'
	$(INSTALL_DATA) -D -t '$(DESTDIR)$(zshcompletiondir)' $(generated)/_postern
	$(INSTALL_DATA) -D -t '$(DESTDIR)$(fishcompletiondir)' $(generated)/postern.fish
	unit=$$(sed 's|/usr/local/bin/|$(bindir)/|' $(srcdir)/deploy/postern.service) && printf '%s\n' "$$unit" | \
		$(INSTALL_DATA) -D /dev/fd/0 '$(DESTDIR)$(systemdunitdir)/postern.service'
	profile=$$(./postern$(EXEEXT) doctor --apparmor '$(bindir)/postern') && printf '%s\n' "$$profile" | \
		$(INSTALL_DATA) -D /dev/fd/0 '$(DESTDIR)$(pkgdatadir)/apparmor-profile'
	for file in $$(cd $(srcdir) && find $(manual_folders) -path $(generated) -prune -o -type f ! -name build.mk -print); \
	do $(INSTALL_DATA) -D $(srcdir)/$$file '$(DESTDIR)$(docdir)'/$$file || exit; done

uninstall-local: $(generated)/stamp
	for page in $(generated)/*.1; do rm -f '$(DESTDIR)$(mandir)/man1'/$${page##*/}; done
	rm -f '$(DESTDIR)$(bashcompletiondir)/postern' '$(DESTDIR)$(zshcompletiondir)/_postern' \
		'$(DESTDIR)$(fishcompletiondir)/postern.fish' '$(DESTDIR)$(systemdunitdir)/postern.service' \
		'$(DESTDIR)$(pkgdatadir)/apparmor-profile'
	for folder in $(manual_folders); do rm -rf '$(DESTDIR)$(docdir)'/$$folder; done
