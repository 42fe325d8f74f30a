"""The verbs of `map-labs`."""
