"""The one place where users' files are read and written."""

from omop_gram.files.reading import numbers, read_table
from omop_gram.files.writing import write_csv, write_text

__all__ = ["numbers", "read_table", "write_csv", "write_text"]
