-- An empty schema.
CREATE SCHEMA IF NOT EXISTS {{ schema }}
