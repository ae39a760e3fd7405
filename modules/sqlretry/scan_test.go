package sqlretry_test

import (
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
)

func TestANullNamesItsColumnAndTheWayOut(t *testing.T) {
	reply := sqltest.Reply{Columns: []string{"Note", "Title"}, Rows: [][]any{{"a", "b"}, {nil, nil}}}
	db, _ := start(t, on(query, reply, reply), quick())
	_, err := sqlretry.Query[struct {
		Note  *string
		Title string
	}](t.Context(), db, query)
	require.ErrorContains(t, err,
		`column 2, "Title", is NULL, which a Go string cannot hold; use *string or sql.Null[string]`)

	rows, err := sqlretry.Query[struct {
		Note  *string
		Title sql.Null[string]
	}](t.Context(), db, query)
	require.NoError(t, err)
	assert.Zero(t, rows[1])
}
