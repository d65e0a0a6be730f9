"""One attempt at a unit: its worktree, its prompt, its agent, and saving what that left."""
