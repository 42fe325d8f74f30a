"""Finds the local codes that are the same test."""
