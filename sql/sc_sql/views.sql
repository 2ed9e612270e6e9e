-- Views on top of the stored tables: prompts, hypotheses, drawn_pairs, trajectories and verdicts.

-- The value-improving join. It is quadratic, so it is never stored, and sampling never builds it.
-- A NULL value pairs with nothing. A text that was damaged on purpose is never the better one.
CREATE VIEW improving_pairs AS
SELECT
    worse.prompt_id,
    worse.hypothesis_id AS worse_id,
    better.hypothesis_id AS better_id,
    better.value - worse.value AS gain
FROM hypotheses AS worse
JOIN hypotheses AS better ON better.prompt_id = worse.prompt_id AND better.value > worse.value
WHERE better.source NOT IN ('cut', 'spoiled', 'own_fault');

-- The sampled pairs. A pair's origin is how its worse text was damaged, or else how its better
-- text was found. A text that people approved is paired on their word alone.
CREATE VIEW pairs AS
SELECT
    drawn_pairs.*,
    CASE
        WHEN worse.source IN ('cut', 'spoiled', 'own_fault') THEN worse.source
        WHEN EXISTS (
            FROM verdicts WHERE iteration = drawn_pairs.iteration AND hypothesis_id = better_id
        ) THEN 'verdict'
        ELSE better.source
    END AS origin
FROM drawn_pairs
LEFT JOIN hypotheses AS worse ON worse.hypothesis_id = worse_id
LEFT JOIN hypotheses AS better ON better.hypothesis_id = better_id;

-- What each evaluated system returned in the end, beside the draft that it began with.
CREATE VIEW outputs AS
SELECT
    iteration, split, system, prompt_id, sample, ends.rounds,
    draft.text AS draft, draft.value AS draft_value, answer.text, answer.value
FROM (
    SELECT iteration, split, system, prompt_id, sample,
        max(round) AS rounds, arg_max(chosen_round, round) AS round
    FROM trajectories
    GROUP BY ALL
) AS ends
JOIN trajectories AS answer USING (iteration, split, system, prompt_id, sample, round)
JOIN (FROM trajectories WHERE round = 0) AS draft USING (iteration, split, system, prompt_id, sample);
