"""What runs on a worker. It calls the runner, and is never called by it."""
