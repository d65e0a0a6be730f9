"""What runs on a worker. A job makes calls to the runner, which only answers them."""
