"""A run's records, and the pure functions that say what follows from each event."""
