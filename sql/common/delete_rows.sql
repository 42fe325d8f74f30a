-- Removes the rows of a table that match.
DELETE FROM {{ table }}
{% include "common/matching.sql" %}
