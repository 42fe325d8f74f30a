-- The rows of a table that match.
SELECT {{ columns | names }} FROM {{ table }} AS stored
{% include "common/matching.sql" %}
