-- A failing draft, and a better answer that was recorded for its row. Where an answer was cut down
-- to its fix, the fix stands in for the row's whole answers.
WITH
    -- A person who rejects a retry has most likely rejected its fix too.
    doubted AS (
        SELECT prompt_id
        FROM pooled SEMI JOIN (FROM verdicts WHERE verdict = 'reject') USING (hypothesis_id)
        WHERE source IN ('retry', 'reference')
    ),
    answers AS (
        FROM hypotheses
        WHERE source IN ('retry', 'reference', 'example')
            OR (source = 'fix' AND prompt_id NOT IN (FROM doubted))
    )
SELECT worse.prompt_id, worse.hypothesis_id AS worse_id, better.hypothesis_id AS better_id
FROM hypotheses AS worse
JOIN answers AS better ON better.prompt_id = worse.prompt_id AND better.value > worse.value
WHERE worse.source IN ('draft', 'generator') AND worse.value < (SELECT target FROM run)
QUALIFY better.source IN ('fix', 'example') OR NOT coalesce(
    better.value <= max(better.value) FILTER (better.source = 'fix') OVER (PARTITION BY worse_id),
    false
);
