-- A text from one of the functions in loop.sources, and the draft that it was made from.
SELECT worse.prompt_id, worse.hypothesis_id AS worse_id, better.hypothesis_id AS better_id
FROM hypotheses AS worse
JOIN hypotheses AS better ON better.prompt_id = worse.prompt_id AND better.value > worse.value
WHERE (worse.source = 'own_fault' AND worse.parent_id = better.hypothesis_id)
    OR (better.source = 'own_fix' AND better.parent_id = worse.hypothesis_id);
