CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    dataset TEXT NOT NULL, product TEXT NOT NULL, segment INTEGER NOT NULL,
    position INTEGER NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL, basis INTEGER,
    body BLOB NOT NULL);
CREATE INDEX records_by_end ON records (dataset, product, segment, end);
CREATE TABLE segments (
    id INTEGER PRIMARY KEY,
    dataset TEXT NOT NULL, product TEXT NOT NULL, source TEXT NOT NULL,
    estimated INTEGER NOT NULL, layer INTEGER NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL,
    covered_from INTEGER, covered_to INTEGER, first_stamp INTEGER, last_stamp INTEGER,
    messages INTEGER NOT NULL, ended TEXT, checksum INTEGER NOT NULL,
    merged INTEGER NOT NULL DEFAULT 0);
CREATE INDEX segments_by_start ON segments (dataset, product, start);
CREATE TABLE execution_ids (
    product TEXT, id INTEGER, millis INTEGER NOT NULL,
    PRIMARY KEY (product, id)) WITHOUT ROWID;
CREATE TABLE coverage (
    dataset TEXT, product TEXT, low INTEGER, high INTEGER NOT NULL, state TEXT NOT NULL,
    PRIMARY KEY (dataset, product, low)) WITHOUT ROWID;
CREATE TABLE cursors (destination TEXT PRIMARY KEY, record INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE refusals (
    destination TEXT NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL, cause TEXT NOT NULL);
CREATE TABLE requests (budget TEXT NOT NULL, at INTEGER NOT NULL);
CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
