package pgstore

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tests that need a server are in testing/pgqueue.

func TestItKnowsItsConnectionStrings(t *testing.T) {
	for database, want := range map[string]bool{
		"postgres://app@db/shop": true, "postgresql://db": true, "host=db dbname=shop": true, "user=app host=db": true,
		"Host=db;Username=app": true, "jobs.db": false, "Server=db;Database=shop;User ID=app": false, "sqlserver://db": false, "": false,
	} {
		assert.Equal(t, want, IsConnectionString(database), database)
	}
}

func TestABadStringIsRefusedWithoutItsPassword(t *testing.T) {
	for _, bad := range []string{
		"", "postgres://app:hunter2@db:port/shop", "postgres://app:hunter2%zz@db", "postgres://app:hunter2/x@db",
		"host=db password='hunter2", "host=db password=hunter2 sslmode=maybe", "Host=db;Username=app;Password=hunter2",
	} {
		_, err := Open(t.Context(), bad, Config{})
		require.ErrorContains(t, err, "postgres://USER:PASSWORD@HOST/DATABASE", bad)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestASchemaNameCannotCarrySQL(t *testing.T) {
	_, err := MigrationSQL(`a"; DROP TABLE b; --`)
	require.ErrorContains(t, err, "letters, digits or underscores")
	script, err := MigrationSQL("Jobs")
	require.NoError(t, err)
	assert.Contains(t, script, `CREATE TABLE IF NOT EXISTS "jobs".job`)
}
