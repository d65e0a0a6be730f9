"""Runs one command on this machine, with its environment, its ports and its log."""
