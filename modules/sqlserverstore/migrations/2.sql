-- When a job last changed its state or was replaced.
ALTER TABLE $schema.job ADD moved bigint NULL;
UPDATE $schema.store_format SET version = 2;
