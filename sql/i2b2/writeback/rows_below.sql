-- The ontology rows at or below some paths, whose lengths are given too.
SELECT * FROM {{ rows }} AS r
WHERE ({% for length in lengths | sort %}{% if not loop.first %} OR {% endif %}SUBSTRING(c_fullname, 1, {{ length }}) IN ({{ paths }}){% endfor %})
