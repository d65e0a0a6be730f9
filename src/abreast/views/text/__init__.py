"""Text: for a terminal, a pipe or a pull request."""
