//go:build integration

package integration

import (
	"context"
	"database/sql"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/testenv"
)

const (
	counters = "CREATE TABLE Counters (Id int PRIMARY KEY, N int NOT NULL); INSERT Counters VALUES (1, 0), (2, 0)"
	bump     = "UPDATE Counters SET N = N + 1 WHERE Id = @p1"
)

func requireCounts(t *testing.T, db sqlretry.Source, want ...int) {
	got, err := sqlretry.Query[int](t.Context(), db, "SELECT N FROM Counters ORDER BY Id")
	require.NoError(t, err)
	require.Equal(t, want, got)
}

type lineFunc func(string)

func (f lineFunc) Write(p []byte) (int, error) { f(string(p)); return len(p), nil }

// retrying returns a DB on db that tells onRetry of each repeat.
func retrying(t *testing.T, db *testenv.Database, onRetry func(line string)) *sqlretry.DB {
	logger := slog.New(slog.NewTextHandler(lineFunc(onRetry), nil))
	retry, err := sqlretry.New(db.SQL(), sqlretry.Config{Telemetry: work.Telemetry{Logger: logger}})
	require.NoError(t, err)
	return retry
}

func TestDeadlockIsRetriedToSuccess(t *testing.T) {
	db := env.SQLServer(t).NewDatabase(t, counters)
	var deadlocks atomic.Int32
	retry := retrying(t, db, func(line string) {
		if strings.Contains(line, "(1205)") {
			deadlocks.Add(1)
		}
	})
	var holding, done sync.WaitGroup
	holding.Add(2)
	for _, order := range [][2]int{{1, 2}, {2, 1}} {
		meet := sync.OnceFunc(func() { holding.Done(); holding.Wait() })
		done.Go(func() {
			assert.NoError(t, retry.Transact(t.Context(), func(ctx context.Context, tx sqlretry.Tx) error {
				_, err := tx.ExecContext(ctx, bump, order[0])
				meet()
				if err == nil {
					_, err = tx.ExecContext(ctx, bump, order[1])
				}
				return err
			}))
		})
	}
	done.Wait()
	assert.Positive(t, deadlocks.Load())
	requireCounts(t, db, 2, 2)
}

// lockRow holds counter 2 until release is called.
func lockRow(t *testing.T, db *testenv.Database) (release func()) {
	tx, err := db.SQL().BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), bump, 2)
	require.NoError(t, err)
	return func() { _ = tx.Rollback() }
}

const bumpBoth = "UPDATE Counters SET N = N + 1 WHERE Id = 1; UPDATE Counters SET N = N + 1 WHERE Id = 2"

func TestLockTimeoutIsRetriedAndNothingIsAppliedTwice(t *testing.T) {
	server := env.SQLServer(t)
	server.SkipOnBabelfish(t, "error 1222 for a lock timeout")
	db := server.NewDatabase(t, counters)
	release := lockRow(t, db)
	defer release()
	var retries []string
	_, err := retrying(t, db, func(line string) { retries = append(retries, line); release() }).Exec(t.Context(),
		"SET LOCK_TIMEOUT 200; "+bumpBoth)
	require.NoError(t, err)
	require.NotEmpty(t, retries)
	assert.Contains(t, retries[0], "(1222)")
	requireCounts(t, db, 1, 1)
}

func TestWriteThatTimesOutOnALockIsRolledBack(t *testing.T) {
	db := env.SQLServer(t).NewDatabase(t, counters)
	release := lockRow(t, db)
	defer release()
	_, err := retrying(t, db, func(line string) { t.Error("repeated:", line) }).WithTimeout(time.Second).Exec(
		t.Context(), bumpBoth)
	require.ErrorIs(t, err, sqlretry.ErrTimeout)
	release()
	changed, err := db.Exec(t.Context(), bumpBoth)
	require.NoError(t, err)
	assert.EqualValues(t, 2, changed)
	requireCounts(t, db, 1, 1)
}

func TestFailedBatchAppliesNothing(t *testing.T) {
	db := env.SQLServer(t).NewDatabase(t, counters)
	_, err := db.Exec(t.Context(), bumpBoth+"; INSERT Counters VALUES (1, 9)")
	assert.True(t, sqlretry.HasNumber(err, 2627), err)
	_, err = sqlretry.Query[int](t.Context(), db, "SELECT 1; SELECT 2; THROW 50001, 'late', 1")
	assert.True(t, sqlretry.HasNumber(err, 50001), err)
	requireCounts(t, db, 0, 0)
}

func TestKilledConnectionIsReplaced(t *testing.T) {
	server := env.SQLServer(t)
	db := server.NewDatabase(t, counters)
	attempts := 0
	require.NoError(t, db.Transact(t.Context(), func(ctx context.Context, tx sqlretry.Tx) error {
		session, err := sqlretry.Scalar[string](ctx, tx, bump+"; SELECT CAST(@@SPID AS varchar(10))", 1)
		if err != nil {
			return err
		}
		attempts++
		if attempts == 1 {
			server.Admin(t, "KILL "+session)
			for err == nil { // The session takes a moment to die.
				_, err = tx.ExecContext(ctx, "SELECT 1")
			}
		}
		return err
	}))
	assert.Equal(t, 2, attempts)
	requireCounts(t, db, 1, 0)
}

func TestIsolationLevelDoesNotOutliveItsTransaction(t *testing.T) {
	db := env.SQLServer(t).NewDatabase(t)
	const level = "SELECT transaction_isolation_level FROM sys.dm_exec_sessions WHERE session_id = @@SPID"
	const readUncommitted, readCommitted = 1, 2
	require.NoError(t, db.TransactAt(t.Context(), sql.LevelReadUncommitted, func(ctx context.Context, tx sqlretry.Tx) error {
		inside, err := sqlretry.Scalar[int](ctx, tx, level)
		assert.Equal(t, readUncommitted, inside)
		return err
	}))
	after, err := sqlretry.Scalar[int](t.Context(), db, level)
	require.NoError(t, err)
	assert.Equal(t, readCommitted, after)
}

func TestRowsScanIntoStructs(t *testing.T) {
	db := env.SQLServer(t).NewDatabase(t,
		"CREATE TABLE Things (Id uniqueidentifier, Name nvarchar(20), Seen datetime2 NULL)")
	type thing struct {
		ID, Name string
		Seen     sql.Null[time.Time]
	}
	want := thing{ID: "00010203-0405-0607-0809-0A0B0C0D0E0F", Name: "é'; --"}
	got, err := sqlretry.ExecQuery[thing](t.Context(), db,
		"INSERT Things (Id, Name) OUTPUT inserted.* VALUES (@p1, @p2)", want.ID, want.Name)
	require.NoError(t, err)
	assert.Equal(t, []thing{want}, got)
}
