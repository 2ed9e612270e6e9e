-- $draws of one source's $total listed pairs, in their shuffled order from place $first on.
-- So no pair comes twice before all the others have come once.
WITH
    turns AS (
        SELECT range AS draw, ($first::BIGINT + range) % $total AS place FROM range($draws)
    ),
    drawn AS MATERIALIZED (FROM turns JOIN (FROM listed WHERE source = $source) USING (place)),
    -- A text that a person wrote may be in no shard of the pool.
    texts AS MATERIALIZED (
        SELECT DISTINCT ON (hypothesis_id) *
        FROM (
            SELECT hypothesis_id, text, value, feedback FROM pooled
            UNION ALL
            SELECT hypothesis_id, text, value, feedback FROM verdicts
        )
        WHERE hypothesis_id IN (SELECT unnest([worse_id, better_id]) FROM drawn)
        ORDER BY hypothesis_id, value, feedback
    )
SELECT
    draw,
    CASE WHEN worse_id = better_id THEN 'keep' ELSE 'improve' END AS kind,
    prompt_id, worse_id, better_id,
    CASE WHEN worse_id = better_id THEN 0 ELSE better.value - worse.value END AS gain,
    similarity(worse.text, better.text) AS similarity,
    false AS subset,
    worse.text AS worse,
    worse.feedback,
    better.text AS better
FROM drawn
JOIN texts AS worse ON worse.hypothesis_id = worse_id
JOIN texts AS better ON better.hypothesis_id = better_id
ORDER BY draw;
