"""From issues to pull requests, and from their reviews back to revisions."""
