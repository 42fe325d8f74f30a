"""Units: how hospitals spell them, and strict UCUM."""
