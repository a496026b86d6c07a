"""One thin handler for each role."""
