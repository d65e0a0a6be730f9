# The long tests also use a git that has reftable and worktrees with relative paths.
FULL_NEEDS += .tools/git/bin/git

.tools/git/bin/git:
	@if git version | awk -F'[ .]' '{ exit $$3 * 1000 + $$4 < 2048 }'; then \
		mkdir -p $(@D) && ln -sf "$$(command -v git)" $@; \
	elif ! micromamba create -q -y -p "$(CURDIR)/.tools/git" -c conda-forge 'git>=2.48'; then \
		echo "The long tests need git 2.48 or later. Install it or micromamba, and try again." >&2; exit 1; \
	fi
