"""Lab mapping: tables in, tables out."""
