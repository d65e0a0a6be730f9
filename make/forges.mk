# The long tests start a Gitea, and run each forge's own command line program.
FORGES := gitea=1.25.5 tea=0.12.0 gh=2.102.0 glab=1.91.0

FULL_NEEDS += .tools/forges/.installed

.tools/forges/.installed: make/forges.mk
	@command -v micromamba >/dev/null || { echo "The long tests need micromamba, to install Gitea." >&2; exit 1; }
	rm -rf $(@D)
	micromamba create -q -y -p "$(CURDIR)/$(@D)" -c conda-forge $(FORGES)
	@touch $@
