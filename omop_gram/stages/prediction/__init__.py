"""The verbs that train, test and score."""
