-- A passing draft, and itself.
SELECT prompt_id, hypothesis_id AS worse_id, hypothesis_id AS better_id
FROM hypotheses
WHERE source IN ('draft', 'generator') AND value >= (SELECT target FROM run);
