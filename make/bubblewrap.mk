# The tests of the sandbox run the program that .tools/bubblewrap/bwrap links to. It exists only for Linux.
ifeq ($(shell uname),Linux)
TEST_NEEDS += .tools/bubblewrap/bwrap
endif

.tools/bubblewrap/bwrap:
	sh make/bubblewrap.sh
