"""What a person can ask of a run: start, resume, land, clean and stop it."""
