"""A generated hospital, in either layout. Nobody in it is real."""

from omop_gram.demo.hospital import NAME, Hospital, generate
from omop_gram.demo.layouts import Tables, as_i2b2, as_omop, export

__all__ = ["NAME", "Hospital", "Tables", "as_i2b2", "as_omop", "export", "generate"]
