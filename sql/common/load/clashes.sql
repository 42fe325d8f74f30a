-- One row: how many keys stand for different rows in different files.
{% from "common/load/same.sql" import has_key with context %}
SELECT COUNT(*) AS n FROM (
    SELECT {{ key | names }}
    FROM (
        SELECT {{ columns.names | names }}, MAX(file_number) AS file_number
        FROM {{ arriving }} AS a WHERE {{ has_key("a") }}
        GROUP BY {{ columns.names | names }}
    ) AS distinct_row
    GROUP BY {{ key | names }}
    HAVING MIN(file_number) < MAX(file_number)
) AS clash
