-- loop.pairing = "lineage": a text and a better one made from it, or a cut and what it was cut from.
-- A text has one parent, so this join is no larger than the pool. It leaves the choices of y' by y.
CREATE TABLE choices AS
WITH
    links AS (
        SELECT
            CASE WHEN source = 'cut' THEN hypothesis_id ELSE parent_id END AS worse_id,
            CASE WHEN source = 'cut' THEN parent_id ELSE hypothesis_id END AS better_id
        FROM hypotheses
        WHERE parent_id IS NOT NULL
    ),
    found AS (
        SELECT 'improve' AS kind, worse.prompt_id, worse_id, better_id
        FROM links
        JOIN hypotheses AS worse ON worse.hypothesis_id = worse_id
        JOIN hypotheses AS better ON better.hypothesis_id = better_id
        WHERE worse.value < least(better.value, $ceiling::DOUBLE)
        UNION ALL
        SELECT 'keep', prompt_id, hypothesis_id, hypothesis_id
        FROM hypotheses
        WHERE source <> 'cut'
        QUALIFY value >= coalesce($target, max(value) OVER (PARTITION BY prompt_id))
    )
SELECT *, dense_rank() OVER (PARTITION BY kind ORDER BY worse_id) - 1 AS place FROM found;
