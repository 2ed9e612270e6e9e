-- As draw_worse.sql and draw_better.sql, among the choices that sources/lineage.sql left.
WITH
    totals AS (SELECT kind, max(place) + 1 AS total FROM choices GROUP BY kind),
    points AS (
        SELECT
            range AS draw,
            kind,
            floor(uniform(concat($seed, ':worse:', range)) * total)::BIGINT AS place
        FROM range($draws)
        JOIN totals ON kind = CASE
            WHEN uniform(concat($seed, ':kind:', range)) < $keep_share
                * (SELECT count(*) FROM totals WHERE kind = 'keep')
            THEN 'keep' ELSE 'improve'
        END
    ),
    candidates AS MATERIALIZED (
        SELECT
            draw, kind, choices.prompt_id, worse_id, better_id,
            better.value - worse.value AS gain,
            similarity(worse.text, better.text) AS similarity,
            false AS subset,
            worse.text AS worse,
            worse.feedback,
            better.text AS better
        FROM points
        JOIN choices USING (kind, place)
        JOIN hypotheses AS worse ON worse.hypothesis_id = worse_id
        JOIN hypotheses AS better ON better.hypothesis_id = better_id
    )
FROM candidates
QUALIFY row_number() OVER (
    PARTITION BY draw
    ORDER BY $alpha * gain + $beta * similarity
        - ln(-ln(uniform(concat($seed, ':', draw, ':', better_id)))) DESC
) = 1
ORDER BY draw;
