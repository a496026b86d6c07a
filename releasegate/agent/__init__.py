"""What a coding agent works with: a pinned checkout and the one tool set."""
