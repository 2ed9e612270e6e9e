-- The settings that a source's query may read.
CREATE TABLE run AS SELECT $target::DOUBLE AS target, $keep_share::DOUBLE AS keep_share;
