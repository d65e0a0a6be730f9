"""The live view: a run as it goes on."""
