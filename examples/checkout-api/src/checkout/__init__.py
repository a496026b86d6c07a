"""Prices a cart and reserves its stock."""
