package sqlitestore_test

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoDriverNameIsTaken(t *testing.T) {
	assert.Empty(t, sql.Drivers(), "a program may import another SQLite driver")
}

func TestValuesMakeTheRoundTrip(t *testing.T) {
	db := open(t, newPath(t)).DB()
	moment := time.Date(2027, 3, 14, 7, 0, 0, 5, time.UTC)
	result, err := db.Exec(`CREATE TABLE t (i INT, f REAL, s TEXT, b BLOB, empty BLOB, yes BOOLEAN, at DATETIME, absent); -- two statements
		INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?); -- and a comment`,
		uint16(7), 1.5, "é\x00", []byte{0, 255}, []byte{}, true, moment, nil)
	require.NoError(t, err)
	changed, err := result.RowsAffected()
	require.NoError(t, err)
	assert.EqualValues(t, 1, changed)

	got := make([]any, 8)
	require.NoError(t, db.QueryRow(`SELECT * FROM t; -- one`).Scan(&got[0], &got[1], &got[2], &got[3], &got[4], &got[5], &got[6], &got[7]))
	assert.Equal(t, []any{int64(7), 1.5, "é\x00", []byte{0, 255}, []byte{}, int64(1), moment, nil}, got)
}

func TestParametersBindByPositionNumberOrName(t *testing.T) {
	db := open(t, newPath(t)).DB()
	for query, args := range map[string][]any{
		`SELECT ? || ?`: {"a", "b"}, `SELECT ?2 || ?1`: {"b", "a"}, `SELECT $2 || $1`: {"b", "a"},
		`SELECT :x || @y`: {sql.Named("y", "b"), sql.Named("x", "a")}, `SELECT :first || :second`: {"a", "b"},
	} {
		var got string
		require.NoError(t, db.QueryRow(query, args...).Scan(&got), query)
		assert.Equal(t, "ab", got, query)
	}
	_, err := db.Exec(`SELECT ?, ?`, 1)
	require.ErrorContains(t, err, "parameter 2")
	_, err = db.Exec(`SELECT ?`, 1, 2)
	require.ErrorContains(t, err, "2 were given")
	require.ErrorContains(t, db.QueryRow(`SELECT 1; SELECT 2`).Scan(new(int)), "one statement")
}

func TestCachedStatementsCanNestAndBeEvicted(t *testing.T) {
	tx, err := open(t, newPath(t)).DB().Begin()
	require.NoError(t, err)
	defer tx.Rollback()
	const query = `SELECT value FROM json_each(?)`
	rows, err := tx.Query(query, `[1, 2]`)
	require.NoError(t, err)
	defer rows.Close()
	sum := 0
	for rows.Next() {
		var outer, inner int
		require.NoError(t, tx.QueryRow(query, `[10]`).Scan(&inner))
		for i := range 300 {
			require.NoError(t, tx.QueryRow(fmt.Sprint("SELECT ", i)).Scan(new(int)))
		}
		require.NoError(t, rows.Scan(&outer))
		sum += outer + inner
	}
	require.NoError(t, rows.Err())
	assert.Equal(t, 23, sum)
}

func TestAReadOnlyTransactionNeitherWritesNorWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := open(t, newPath(t)).DB()
		writing, err := db.Begin()
		require.NoError(t, err)
		reading, err := db.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
		require.NoError(t, err)
		_, err = reading.Exec(`CREATE TABLE t (n)`)
		require.ErrorContains(t, err, "readonly")
		require.NoError(t, reading.Commit())

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = db.ExecContext(ctx, `CREATE TABLE t (n)`)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, writing.Rollback())
		_, err = db.Exec(`CREATE TABLE t (n)`)
		require.NoError(t, err)
	})
}
