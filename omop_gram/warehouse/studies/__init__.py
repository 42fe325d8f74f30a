"""Reads a warehouse for a study, and stores what the study finds."""
