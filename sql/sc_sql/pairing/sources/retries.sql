-- A failing draft, and a better answer that was recorded for its row.
SELECT worse.prompt_id, worse.hypothesis_id AS worse_id, better.hypothesis_id AS better_id
FROM hypotheses AS worse
JOIN hypotheses AS better ON better.prompt_id = worse.prompt_id AND better.value > worse.value
WHERE worse.source IN ('draft', 'generator') AND worse.value < (SELECT target FROM run)
    AND better.source IN ('retry', 'reference', 'example');
