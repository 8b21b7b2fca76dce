-- lz4 takes a fraction of the default's CPU. A server that was built without it keeps the default.
DO $$ BEGIN
    EXECUTE 'ALTER TABLE placements ALTER document SET COMPRESSION lz4';
    EXECUTE 'ALTER TABLE decisions ALTER document SET COMPRESSION lz4, ALTER explanation SET COMPRESSION lz4';
    EXECUTE 'ALTER TABLE statuses ALTER document SET COMPRESSION lz4';
EXCEPTION WHEN feature_not_supported OR syntax_error THEN NULL;
END $$;
