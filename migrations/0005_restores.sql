-- The planner's.

-- One row for each epoch of the placements feed, so for each start of Postgres and each restore. A timeline ends at
-- the revision at which the next one starts.
CREATE TABLE timelines (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    epoch bigint NOT NULL UNIQUE,
    start bigint NOT NULL,
    began timestamptz NOT NULL DEFAULT now(),
    -- 'unchecked', 'continuous', 'restored' or 'compared'.
    phase text NOT NULL DEFAULT 'unchecked'
);

-- The last timeline in which each member's mark was checked.
CREATE TABLE mark_checks (
    cluster text COLLATE "C" PRIMARY KEY,
    epoch bigint NOT NULL,
    -- The mark that it had then. If that is of lost work, the member has been compared with the database.
    mark text
);

-- It has no foreign key, because a member may hold an application that the database does not know.
CREATE TABLE differences (
    application text COLLATE "C" PRIMARY KEY,
    -- The generation that suspended the application. Null if the database does not know it.
    generation bigint,
    document json NOT NULL
);
