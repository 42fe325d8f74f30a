"""Ranks LOINC codes for a local code: evidence, its named features, the model, and the proposals."""
