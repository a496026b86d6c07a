"""Signed statements about an artifact: making them, and checking our own and those of outside CI."""
