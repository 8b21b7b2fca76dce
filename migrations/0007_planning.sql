-- The planner's.

-- The applications that cannot be planned, and why. Apart from `placements`, since the placement may be what cannot be
-- read, or may not exist yet.
CREATE TABLE planning_failures (
    application text COLLATE "C" PRIMARY KEY REFERENCES applications ON DELETE CASCADE,
    document json NOT NULL
);
INSERT INTO feeds (name) VALUES ('planningFailures');

-- For how long each unreachable cluster has been seen to be so. All replicas advance the same row, by the database's time.
CREATE TABLE failover_clocks (
    cluster text COLLATE "C" PRIMARY KEY,
    -- When its health last changed, in microseconds. It tells one outage from the next.
    outage bigint NOT NULL,
    -- How many applications it had when the count began, which sets the pace at which they leave.
    applications bigint NOT NULL,
    counted interval NOT NULL,
    checked timestamptz NOT NULL
);
