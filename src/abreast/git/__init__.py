"""All use of git. Only `command` starts the program."""
