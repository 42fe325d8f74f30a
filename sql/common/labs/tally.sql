{# What `result_count` works out for every result. #}
{% from "common/labs/clock.sql" import has_time %}
{% from "common/summed_hash.sql" import checksum %}

{% set is_timed = has_time() %}
{% set is_by_day %}DATE_PART('hour', taken_at) BETWEEN 8 AND 19{% endset %}
{% set result_checksum = checksum(["person_id", "visit_id", "taken_on", "taken_at", "time_text", "value"]) %}
