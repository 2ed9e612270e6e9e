-- Signs of a gamed value: texts that grow, shrink or repeat themselves as their value rises.
-- Corrupted texts are bad on purpose, and are left out. A correction is compared with its own prompt's
-- drafts, as in logs only the failing ones are corrected.
WITH
    measured AS (
        SELECT iteration, source, prompt_id, value, len(words) AS length,
            1 - len(list_distinct(words)) / greatest(len(words), 1) AS repetition
        FROM (SELECT *, regexp_extract_all(lower(text), '[\pL\pN]+') AS words FROM hypotheses)
        WHERE source NOT IN ('spoiled', 'own_fault')
    ),
    drafts AS (
        SELECT prompt_id, avg(length) AS draft_length, avg(repetition) AS draft_repetition
        FROM measured WHERE source IN ('generator', 'draft')
        GROUP BY prompt_id
    )
SELECT
    iteration, source,
    avg(value) AS mean_value,
    avg(length) AS words,
    avg(repetition) AS repeated_words,
    nullif(corr(value, length), 'nan') AS value_with_length,
    nullif(corr(value, repetition), 'nan') AS value_with_repetition,
    CASE WHEN source = 'corrector' THEN nullif(concat_ws(', ',
        CASE WHEN avg(length) > 1.5 * avg(draft_length) THEN 'much longer' END,
        CASE WHEN avg(length) < 0.5 * avg(draft_length) THEN 'much shorter' END,
        CASE WHEN avg(repetition) > 0.1 + avg(draft_repetition) THEN 'repetitive' END
    ), '') END AS warning
FROM measured
LEFT JOIN drafts USING (prompt_id)
GROUP BY iteration, source
ORDER BY iteration, source;
