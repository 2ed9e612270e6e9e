-- A failing draft, and a repair of it that a search or the corrector found.
SELECT worse.prompt_id, worse.hypothesis_id AS worse_id, better.hypothesis_id AS better_id
FROM hypotheses AS worse
JOIN hypotheses AS better ON better.parent_id = worse.hypothesis_id AND better.value > worse.value
WHERE worse.source IN ('draft', 'generator') AND worse.value < (SELECT target FROM run)
    AND better.source IN ('borrowed', 'search', 'trim', 'corrector')
-- A guess by search alone gives way to the corrector's repair, and that to its later ones.
QUALIFY better.source NOT IN ('search', 'corrector')
    OR better.iteration = max(better.iteration) OVER (PARTITION BY worse.hypothesis_id);
