-- What was tried on each of the drawn worse texts: the corrector's samples, and trims.
SELECT
    tried.parent_id, tried.hypothesis_id, tried.text, tried.source,
    tried.value - parent.value AS gain,
    similarity(parent.text, tried.text) AS similarity
FROM hypotheses AS tried
JOIN hypotheses AS parent ON parent.hypothesis_id = tried.parent_id
WHERE tried.source IN ('corrector', 'trim') AND tried.value IS NOT NULL
    AND list_contains($worse_ids::VARCHAR[], tried.parent_id)
ORDER BY tried.parent_id, tried.hypothesis_id;
