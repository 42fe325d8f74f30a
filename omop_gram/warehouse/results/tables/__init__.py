"""The declaration of every results table, with its migrations."""
