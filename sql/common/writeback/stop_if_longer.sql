-- Fails, by way of a cast, if the ledger has moved on since this script was written.
SELECT CAST(CASE WHEN COUNT(*) <= {{ n_rows }} THEN '0' ELSE 'Out of date: mappings were changed since. Write the script again.' END AS INTEGER) AS moved_on
FROM {{ table }} AS s
