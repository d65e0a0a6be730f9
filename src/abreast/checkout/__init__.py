"""What a checkout holds beside its commit, what leads back to it, and which files a command read."""
