"""Reads a target's health from CloudWatch or Prometheus, and hands it to the judge."""
