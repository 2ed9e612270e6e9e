-- A corrupted text, and the draft that it was made from.
-- Under a changed value, a corrupted text may be no worse than its draft. It is then no pair.
SELECT worse.prompt_id, worse.hypothesis_id AS worse_id, better.hypothesis_id AS better_id
FROM hypotheses AS worse
JOIN hypotheses AS better ON better.hypothesis_id = worse.parent_id AND better.value > worse.value
WHERE worse.source = 'spoiled';
