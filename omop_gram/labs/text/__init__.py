"""Names of lab tests, local ones and LOINC's, as words that can be compared."""
