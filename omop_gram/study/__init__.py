"""From patients' records to evaluated, calibrated models: who is studied, what is read, and how well it predicts."""
