"""The release state machine."""
