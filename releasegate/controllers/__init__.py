"""The systems that move traffic."""
