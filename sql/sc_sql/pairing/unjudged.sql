-- What people's verdicts leave for the value to pair. A rejected text is out, and where they have
-- approved a text, so are all its siblings. A damaged text goes or stays with its parent.
CREATE OR REPLACE VIEW hypotheses AS
SELECT * EXCLUDE (judged_id)
FROM (
    SELECT
        *,
        CASE
            WHEN source IN ('cut', 'spoiled', 'own_fault') THEN parent_id ELSE hypothesis_id
        END AS judged_id
    FROM pooled
)
WHERE CASE
    WHEN prompt_id IN (SELECT prompt_id FROM verdicts WHERE verdict <> 'reject')
    THEN judged_id IN (SELECT hypothesis_id FROM verdicts WHERE verdict <> 'reject')
    ELSE judged_id NOT IN (SELECT hypothesis_id FROM verdicts)
END;
