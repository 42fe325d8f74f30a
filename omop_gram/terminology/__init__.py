"""Diagnosis codes and their ancestors: ICD, CCS and the warehouse's own terminology."""
