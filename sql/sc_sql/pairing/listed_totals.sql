-- As totals.sql, for the pairs that the sources have listed.
SELECT
    (SELECT count(value) FROM hypotheses) AS scored,
    count(DISTINCT worse_id) AS improvable,
    count(DISTINCT prompt_id) AS paired_prompts
FROM listed
WHERE worse_id <> better_id;
