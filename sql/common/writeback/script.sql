-- Lab mappings, written by omop-gram in UTF-8 (script format 1). All of it takes effect, or none.
BEGIN;
{% for statement in statements %}

{{ statement | trim }};
{% endfor %}

COMMIT;

