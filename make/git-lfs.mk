# The long tests send files in Git LFS to workers and back.
FULL_NEEDS += .tools/git-lfs/git-lfs

.tools/git-lfs/git-lfs:
	@mkdir -p $(@D)
	@if command -v git-lfs >/dev/null; then \
		ln -sf "$$(command -v git-lfs)" $@; \
	elif micromamba create -q -y -p "$(CURDIR)/.tools/git-lfs-conda" -c conda-forge git-lfs; then \
		ln -sf "$(CURDIR)/.tools/git-lfs-conda/bin/git-lfs" $@; \
	else \
		echo "The long tests need git-lfs. Install it or micromamba, and try again." >&2; exit 1; \
	fi
