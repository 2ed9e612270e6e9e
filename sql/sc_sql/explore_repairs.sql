-- The failing drafts that exploring tries to repair: those with no repair yet come first, and
-- otherwise the seed chooses.
SELECT *
FROM hypotheses AS draft
WHERE value < $target AND source IN ('draft', 'generator')
QUALIFY row_number() OVER (PARTITION BY text ORDER BY hypothesis_id) = 1
ORDER BY
    EXISTS (FROM hypotheses WHERE parent_id = draft.hypothesis_id),
    md5_number_lower(concat($seed, ':', hypothesis_id)),
    hypothesis_id
LIMIT $most;
