"""Exports to tables."""
