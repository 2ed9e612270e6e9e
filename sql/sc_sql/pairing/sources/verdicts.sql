-- Pairs on people's word, whatever the values: to an approved text, from a rejected one or from a
-- draft that falls short. An approved text that the value finds wanting is paired with itself.
WITH
    approved AS (FROM verdicts WHERE verdict <> 'reject'),
    worse AS (
        SELECT prompt_id, hypothesis_id FROM verdicts WHERE verdict = 'reject'
        UNION ALL
        SELECT prompt_id, hypothesis_id
        FROM pooled
        SEMI JOIN approved USING (prompt_id)
        ANTI JOIN verdicts USING (hypothesis_id)
        WHERE source IN ('draft', 'generator')
            AND NOT coalesce(value >= (SELECT target FROM run), false)
    )
SELECT prompt_id, worse.hypothesis_id AS worse_id, approved.hypothesis_id AS better_id
FROM worse JOIN approved USING (prompt_id)
UNION ALL
SELECT prompt_id, hypothesis_id, hypothesis_id
FROM approved, run
WHERE keep_share > 0 AND NOT coalesce(value >= target, false);
