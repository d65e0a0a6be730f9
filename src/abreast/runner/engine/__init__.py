"""The loop that owns a run: it starts what the state allows, and records what comes of that."""
