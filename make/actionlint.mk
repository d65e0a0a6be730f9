# The long tests check the GitHub Actions job of docs/verification.md. actionlint gives its scripts to shellcheck.
FULL_NEEDS += .tools/actionlint/bin/actionlint

.tools/actionlint/bin/actionlint:
	@if found="$$(command -v actionlint)"; then \
		mkdir -p $(@D) && ln -sf "$$found" $@; \
	elif ! micromamba create -q -y -p "$(CURDIR)/.tools/actionlint" -c conda-forge actionlint shellcheck; then \
		echo "The long tests need actionlint. Install it or micromamba, and try again." >&2; exit 1; \
	fi
