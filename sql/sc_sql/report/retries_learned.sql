-- For each iteration: how many failing drafts were first learned from in it with a retry, a
-- reference or a person's text as the better one, whole or cut down to its fix.
SELECT first AS iteration, count(*) AS retries
FROM (
    SELECT min(iteration) AS first
    FROM pairs
    WHERE kind = 'improve' AND origin IN ('retry', 'reference', 'fix', 'verdict')
    GROUP BY worse_id
)
GROUP BY first;
