"""Reads lab results and diagnoses from either layout."""
