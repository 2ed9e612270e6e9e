-- As totals.sql, for the choices that sources/lineage.sql left.
SELECT
    (SELECT count(value) FROM hypotheses) AS scored,
    count(DISTINCT worse_id) AS improvable,
    count(DISTINCT prompt_id) AS paired_prompts
FROM choices
WHERE kind <> 'keep';
