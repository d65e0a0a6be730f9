# The long tests also install abreast under the newest Python that it supports.
FULL_NEEDS += .tools/python3.14/bin/python3.14

# A pyenv shim is on PATH even where it can't run, so ask the interpreter where it is.
.tools/python3.14/bin/python3.14:
	@if found=$$(python3.14 -c 'import ensurepip, sys; print(sys.executable)' 2>/dev/null); then \
		mkdir -p $(@D) && ln -sf "$$found" $@; \
	elif ! micromamba create -q -y -p "$(CURDIR)/.tools/python3.14" -c conda-forge python=3.14 python-gil; then \
		echo "The long tests need Python 3.14. Install it or micromamba, and try again." >&2; exit 1; \
	fi
