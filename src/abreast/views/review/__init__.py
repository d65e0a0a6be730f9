"""A diff laid out for review: its files in the order in which to read them, and the rows of each."""
