-- A number in (0, 1) that depends on its label alone: not on threads, row order or DuckDB's version.
CREATE MACRO uniform(label) AS ((md5_number_lower(label) >> 12)::DOUBLE + 0.5) / pow(2, 52);

CREATE TABLE counts (
    prompt_id VARCHAR, block INTEGER, scored BIGINT, uncut BIGINT, improvable BIGINT, good BIGINT
);

CREATE TABLE listed (
    source VARCHAR, prompt_id VARCHAR, worse_id VARCHAR, better_id VARCHAR, place BIGINT
);
