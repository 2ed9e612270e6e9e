-- Signs of a gamed value: texts that grow, shrink or repeat themselves as their value rises.
WITH
    measured AS (
        SELECT iteration, source, value, len(words) AS length,
            1 - len(list_distinct(words)) / greatest(len(words), 1) AS repetition
        FROM (SELECT *, regexp_extract_all(lower(text), '[\pL\pN]+') AS words FROM hypotheses)
    ),
    drafts AS (
        SELECT avg(length) AS length, avg(repetition) AS repetition
        FROM measured WHERE source IN ('generator', 'draft')
    )
SELECT
    iteration, source,
    avg(value) AS mean_value,
    avg(length) AS words,
    avg(repetition) AS repeated_words,
    nullif(corr(value, length), 'nan') AS value_with_length,
    nullif(corr(value, repetition), 'nan') AS value_with_repetition,
    CASE WHEN source = 'corrector' THEN nullif(concat_ws(', ',
        CASE WHEN avg(length) > 1.5 * (SELECT length FROM drafts) THEN 'much longer' END,
        CASE WHEN avg(length) < 0.5 * (SELECT length FROM drafts) THEN 'much shorter' END,
        CASE WHEN avg(repetition) > 0.1 + (SELECT repetition FROM drafts) THEN 'repetitive' END
    ), '') END AS warning
FROM measured
GROUP BY iteration, source
ORDER BY iteration, source;
