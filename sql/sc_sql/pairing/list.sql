-- Keeps the pairs that one source's query has found, each with its place in a shuffled order.
INSERT INTO listed
SELECT
    $source, prompt_id, worse_id, better_id,
    row_number() OVER (
        ORDER BY uniform(concat($seed, ':', worse_id, better_id)), worse_id, better_id
    ) - 1
FROM found;
