"""What work must pass before it may merge."""
