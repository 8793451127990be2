ALTER TABLE segments ADD COLUMN detail TEXT;

-- A segment of scale n lasts at most 16 s times 8 to the n. So those that reach into a time are
-- found by their starts alone, however many there are.
ALTER TABLE segments ADD COLUMN scale INTEGER NOT NULL DEFAULT 0;
UPDATE segments SET scale = (
    WITH RECURSIVE scales (n, nanos) AS (
        VALUES (0, 16000000000) UNION ALL SELECT n + 1, nanos * 8 FROM scales WHERE n < 8)
    SELECT count(*) FROM scales WHERE end - start >= nanos)
WHERE end - start >= 16000000000;
CREATE INDEX segments_by_scale ON segments (dataset, product, scale, start);

CREATE TABLE replaced (record INTEGER PRIMARY KEY);
CREATE TABLE delivered (
    dataset TEXT, product TEXT, destination TEXT, start INTEGER, end INTEGER,
    PRIMARY KEY (dataset, product, destination, start, end)) WITHOUT ROWID;
INSERT INTO delivered SELECT dataset, product, destination, low, high FROM coverage, cursors
WHERE state IN ('pruned', 'damaged');

CREATE TABLE ledger (
    destination TEXT, list TEXT, dataset TEXT, product TEXT, start INTEGER, end INTEGER NOT NULL,
    mark TEXT NOT NULL,
    PRIMARY KEY (destination, list, dataset, product, start)) WITHOUT ROWID;
-- A refusal did not say of which stream, and its cause could hold a password.
INSERT OR REPLACE INTO ledger
SELECT destination, 'owed', dataset, product, start, end, '{"refusal":null,"is_due":true}'
FROM refusals, (SELECT dataset, product FROM segments UNION SELECT dataset, product FROM coverage
    UNION SELECT dataset, '*' FROM coverage)
WHERE dataset NOT LIKE '%.%';
DROP TABLE refusals;

-- A mark of damage no longer takes the place of what was fetched there, so that it can be lifted.
INSERT INTO coverage SELECT dataset || '.damaged', product, low, high, state FROM coverage
WHERE state = 'damaged';
UPDATE coverage AS mark SET state = 'have'
WHERE state = 'damaged' AND dataset NOT LIKE '%.damaged' AND 2 = (
    SELECT count(*) FROM coverage
    WHERE dataset = mark.dataset AND product = mark.product AND state IN ('have', 'empty')
    AND (high = mark.low OR low = mark.high));
DELETE FROM coverage WHERE state = 'damaged' AND dataset NOT LIKE '%.damaged';

INSERT OR REPLACE INTO notes VALUES ('identity', abs(random() >> 1));

-- These two keep their rowids. Without, each step of a search would read a whole large row.
CREATE TABLE trade_sums (
    product TEXT, hour INTEGER, reservation INTEGER NOT NULL, whole BLOB, slices BLOB,
    PRIMARY KEY (product, hour));
CREATE TABLE book_samples (
    segment INTEGER, received INTEGER, snapshot BLOB NOT NULL,
    PRIMARY KEY (segment, received));
