-- Siblings make too many pairs to list, so this only counts, and draw_worse.sql goes on from it.
-- For each prompt of one block: how many hypotheses can start a pair, and how many are good enough
-- to be paired with themselves. With no target, good means the best of its prompt.
-- Nothing at or above the ceiling, if there is one, starts a pair.
INSERT INTO counts
SELECT
    prompt_id,
    $block,
    count(*),
    count(*) FILTER (source <> 'cut'),
    count(*) FILTER (
        CASE WHEN $any_pair THEN siblings > 1 ELSE value < least(top, $ceiling::DOUBLE) END
    ),
    count(*) FILTER (value >= coalesce($target, top) AND source <> 'cut')
FROM hypotheses
JOIN (
    SELECT prompt_id, max(value) AS top, count(value) AS siblings FROM hypotheses GROUP BY prompt_id
) USING (prompt_id)
WHERE value IS NOT NULL
GROUP BY prompt_id;
