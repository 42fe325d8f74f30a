"""Calibrated risk models and the baselines: how they are fitted, explained and saved."""
