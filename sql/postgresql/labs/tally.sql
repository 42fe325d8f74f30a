{# Half the time of the common form: no moment is turned into a calendar date, and no row is built for its hash. #}
{% set moment %}CAST(taken_at AS TIMESTAMP){% endset %}
{# When the clock last showed a time. By day, 08:00 is more recent than 20:00. #}
{% macro latest(time) %}DATE_BIN('1 day', {{ moment }}, CAST({{ "0001-01-01 " + time }} AS TIMESTAMP)){% endmacro %}

{% set is_timed %}{{ moment }} <> {{ latest("00:00") }}{% endset %}
{% set is_by_day %}{{ latest("08:00") }} > {{ latest("20:00") }}{% endset %}
{% set result_checksum %}
SUM(hashint8(
    hashint8extended(COALESCE(person_id, -2147483647),
    hashint8extended(COALESCE(visit_id, -2147483647),
    timestamp_hash_extended(COALESCE(CAST(taken_on AS TIMESTAMP), '-infinity'),
    timestamp_hash_extended(COALESCE({{ moment }}, '-infinity'),
    COALESCE(hashtext(time_text COLLATE "C"), 0) #
    {# NUMERIC is slow to cast, may be too large for it, and its own hash ignores the sign. #}
    COALESCE(CASE WHEN pg_typeof(value) = pg_typeof(CAST(0 AS NUMERIC))
                  THEN hash_numeric_extended(CAST(value AS NUMERIC), CASE WHEN value < 0 THEN 1 ELSE 0 END)
                  ELSE hashfloat8extended(CAST(value AS DOUBLE PRECISION), 0) END, 2)))))
))
{%- endset %}
