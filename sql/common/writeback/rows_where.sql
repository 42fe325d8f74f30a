-- The rows that match, in their declared columns.
SELECT * FROM {{ rows }} AS r
{% include "common/matching.sql" %}
