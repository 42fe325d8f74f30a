"""The small-cell rule of reference files, evidence, curves, the model card and the report."""

FEWEST_PATIENTS = 11  # No figure that leaves the warehouse rests on fewer.
