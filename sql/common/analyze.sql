-- Planner statistics for a table that was just filled.
ANALYZE {{ table }}
