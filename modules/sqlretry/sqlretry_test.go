package sqlretry_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	query    = "SELECT 7"
	update   = "UPDATE t SET n = n + @p1"
	begin    = sqltest.Begin
	commit   = sqltest.Commit
	rollback = sqltest.Rollback
)

func quick() sqlretry.Config {
	return sqlretry.Config{
		Backoff: work.Constant(time.Microsecond), OutageBackoff: work.Constant(time.Microsecond),
		Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)},
	}
}

func start(t testing.TB, script sqltest.Script, cfg sqlretry.Config) (*sqlretry.DB, *sqltest.Server) {
	server, err := sqltest.Start(script)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	pool, err := sql.Open("sqlserver", server.ConnectionString())
	require.NoError(t, err)
	t.Cleanup(func() { pool.Close() })
	db, err := sqlretry.New(pool, cfg)
	require.NoError(t, err)
	return db, server
}

// on answers text with the given replies in turn, and everything else with success.
func on(text string, replies ...sqltest.Reply) sqltest.Script {
	return sqltest.Script{Request: func(r sqltest.Request) (reply sqltest.Reply) {
		switch {
		case r.Text == text && len(replies) > 0:
			reply, replies = replies[0], replies[1:]
		case r.Text == query:
			reply = sqltest.Value(7)
		case r.Text == update:
			reply.Changed = 3
		}
		return reply
	}}
}

func autocommit(ctx context.Context, conn *sql.Conn) error {
	_, err := conn.ExecContext(ctx, update, 1)
	return err
}

func TestTransientErrorsAreRetried(t *testing.T) {
	for _, number := range []int32{
		233, 615, 701, 926, 976, 978, 983, 997, 1204, 1205, 1222, 3906, 4060, 4221, 6005, 8645, 8651, 10060,
		10928, 10929, 10936,
		40143, 40197, 40501, 40540, 40613, 42108, 42109, 49918, 49919, 49920,
	} {
		t.Run(fmt.Sprint(number), func(t *testing.T) {
			db, server := start(t, on(query, sqltest.Fail(number, 3621)), quick())
			n, err := sqlretry.Scalar[int](t.Context(), db, query)
			require.NoError(t, err)
			assert.Equal(t, 7, n)
			assert.Equal(t, []string{query, query}, server.Texts())

			db, server = start(t, on(update, sqltest.Fail(number)), quick())
			changed, err := db.Exec(t.Context(), update, 1)
			require.NoError(t, err)
			assert.EqualValues(t, 3, changed)
			texts := slices.DeleteFunc(server.Texts(), func(s string) bool { return s == rollback })
			assert.Equal(t, []string{begin, update, begin, update, commit}, texts)
		})
	}
}

func TestOtherErrorsAreNot(t *testing.T) {
	db, server := start(t, on(update, sqltest.Fail(2627, 3621)), quick())
	_, err := db.Exec(t.Context(), update, 1)
	assert.True(t, sqlretry.HasNumber(err, 2601, 2627))
	assert.False(t, sqlretry.IsTransient(err))
	assert.Equal(t, []string{begin, update, rollback}, server.Texts())

	for _, own := range []error{io.EOF, context.DeadlineExceeded} {
		calls := 0
		err = db.Transact(t.Context(), func(context.Context, sqlretry.Tx) error { calls++; return own })
		require.ErrorIs(t, err, own)
		assert.Equal(t, 1, calls, "the function's own I/O error is no broken connection")
	}
}

func TestTenAttemptsInAll(t *testing.T) {
	db, server := start(t, on(query, slices.Repeat([]sqltest.Reply{sqltest.Fail(1222)}, 11)...), quick())
	_, err := sqlretry.Scalar[int](t.Context(), db, query)
	require.ErrorContains(t, err, "attempt 10 of 10")
	assert.True(t, sqlretry.IsTransient(err))
	assert.Len(t, server.Texts(), 10)
}

// onLog calls a function with each record's text.
type onLog func(string)

func (f onLog) Write(p []byte) (int, error) { f(string(p)); return len(p), nil }

func TestDefaultWaitsEndWithTheContext(t *testing.T) {
	for number, wait := range map[int32]string{1205: `retry_in=([89]\d|100)(\.\d+)?ms`, 40501: `retry_in=[45](\.\d+)?s`} {
		ctx, cancel := context.WithCancel(t.Context())
		var logged string
		logger := slog.New(slog.NewTextHandler(onLog(func(line string) { logged = line; cancel() }), nil))
		db, _ := start(t, on(query, sqltest.Fail(number)), sqlretry.Config{Telemetry: work.Telemetry{Logger: logger}})
		_, err := sqlretry.Scalar[int](ctx, db, query)
		require.ErrorIs(t, err, context.Canceled)
		assert.True(t, sqlretry.HasNumber(err, number))
		assert.Regexp(t, wait, logged)
	}
}

func TestDeadlockRerunsTheWholeTransaction(t *testing.T) {
	db, server := start(t, on(query, sqltest.Fail(1205)), quick())
	require.NoError(t, db.Transact(t.Context(), func(ctx context.Context, tx sqlretry.Tx) error {
		if _, err := tx.ExecContext(ctx, update, 1); err != nil {
			return err
		}
		_, err := sqlretry.Scalar[int](ctx, tx, query)
		return err
	}))
	assert.Equal(t, []string{begin, update, query, begin, update, query, commit}, server.Texts())
}

func TestLostConnections(t *testing.T) {
	for name, loss := range map[string]sqltest.Reply{
		"closed":   {Drop: true},
		"fatal":    {Errors: []sqltest.Error{{Number: 596, Class: 21}}},
		"failover": sqltest.Fail(40197),
	} {
		t.Run(name, func(t *testing.T) {
			db, server := start(t, on(update, loss), quick())
			_, err := db.Exec(t.Context(), update, 1)
			require.NoError(t, err, "before the commit, nothing has been applied")
			assert.Len(t, server.Logins(), 2)

			db, server = start(t, on(commit, loss), quick())
			_, err = db.Exec(t.Context(), update, 1)
			require.ErrorIs(t, err, sqlretry.ErrOutcomeUnknown)
			assert.Equal(t, []string{begin, update, commit}, server.Texts())

			db, server = start(t, on(update, loss), quick())
			require.ErrorIs(t, db.Do(t.Context(), sqlretry.Write, autocommit), sqlretry.ErrOutcomeUnknown)
			assert.Len(t, server.Texts(), 1)

			db, server = start(t, on(update, loss), quick())
			require.NoError(t, db.Do(t.Context(), sqlretry.Idempotent, autocommit))
			assert.Len(t, server.Logins(), 2)
		})
	}
}

func TestAPoolOfDeadConnectionsCostsOneAttempt(t *testing.T) {
	cfg := quick()
	cfg.MaxAttempts = 2
	db, server := start(t, on(""), cfg)
	db.SQL().SetMaxIdleConns(30)
	var conns []*sql.Conn
	for range 30 {
		conn, err := db.SQL().Conn(t.Context())
		require.NoError(t, err)
		conns = append(conns, conn)
	}
	for _, conn := range conns {
		require.NoError(t, conn.Close())
	}
	server.DropConnections()
	_, err := db.Exec(t.Context(), update, 1)
	require.NoError(t, err)
}

func TestTimeouts(t *testing.T) {
	cfg := quick()
	cfg.MaxAttempts = 2
	cfg.PoolTimeouts = func() (_, _ time.Duration) { return 0, 20 * time.Millisecond }
	db, _ := start(t, sqltest.Script{Request: func(r sqltest.Request) sqltest.Reply {
		return sqltest.Reply{Hang: r.Text == query || r.Text == update}
	}}, cfg)

	_, err := sqlretry.Scalar[int](t.Context(), db, query)
	require.ErrorIs(t, err, sqlretry.ErrTimeout)
	require.ErrorContains(t, err, "attempt 2 of 2")

	_, err = db.WithTimeout(30*time.Millisecond).Exec(t.Context(), update, 1)
	require.ErrorContains(t, err, "timed out after 30ms")
	require.NotErrorIs(t, err, sqlretry.ErrOutcomeUnknown)
	assert.NotContains(t, err.Error(), "attempt")

	require.ErrorIs(t, db.Do(t.Context(), sqlretry.Write, autocommit), sqlretry.ErrOutcomeUnknown)
}

func TestCancelledCommitIsUnknown(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	db, _ := start(t, sqltest.Script{Request: func(r sqltest.Request) sqltest.Reply {
		if r.Text == commit {
			cancel()
		}
		return sqltest.Reply{Hang: r.Text == commit}
	}}, quick())
	_, err := db.Exec(ctx, update, 1)
	require.ErrorIs(t, err, sqlretry.ErrOutcomeUnknown)
	require.ErrorIs(t, err, context.Canceled)
}

func TestLogins(t *testing.T) {
	replies := []sqltest.Reply{sqltest.Fail(40613), {Drop: true}, {}}
	db, server := start(t, sqltest.Script{Login: func(sqltest.Login) (reply sqltest.Reply) {
		reply, replies = replies[0], replies[1:]
		return reply
	}}, quick())
	require.NoError(t, db.Do(t.Context(), sqlretry.Write, autocommit))
	assert.Len(t, server.Texts(), 1)

	db, server = start(t, sqltest.Script{Login: func(sqltest.Login) sqltest.Reply { return sqltest.Fail(18456) }}, quick())
	assert.True(t, sqlretry.HasNumber(db.Do(t.Context(), sqlretry.Read, autocommit), 18456))
	assert.Len(t, server.Logins(), 1)
}

func TestACallbackThatGoesWrongIsAnErrorAndFreesTheConnection(t *testing.T) {
	for says, fn := range map[string]func() error{
		"panic: boom":         func() error { panic("boom") },
		"runtime.Goexit":      func() error { runtime.Goexit(); return nil },
		"a nil *fs.PathError": func() error { return (*os.PathError)(nil) },
	} {
		db, server := start(t, on(""), quick())
		require.ErrorContains(t, db.Transact(t.Context(), func(context.Context, sqlretry.Tx) error { return fn() }), says)
		assert.Zero(t, db.SQL().Stats().InUse)
		assert.Equal(t, []string{begin, rollback}, server.Texts())
	}
}

type panickingScanner struct{}

func (*panickingScanner) Scan(any) error { panic("boom") }

func TestAScannerThatPanicsIsAnError(t *testing.T) {
	db, _ := start(t, on(""), quick())
	_, err := sqlretry.Scalar[panickingScanner](t.Context(), db, query)
	require.ErrorContains(t, err, "panic: boom")
	_, err = sqlretry.Scalar[*panickingScanner](t.Context(), db, query)
	require.ErrorContains(t, err, "panic: boom")
	assert.Zero(t, db.SQL().Stats().InUse)
}

func TestPermanentStopsRetries(t *testing.T) {
	db, server := start(t, on(update, sqltest.Fail(1222)), quick())
	require.Error(t, db.Do(t.Context(), sqlretry.Read, func(ctx context.Context, conn *sql.Conn) error {
		return work.Permanent(autocommit(ctx, conn))
	}))
	assert.Len(t, server.Texts(), 1)
}

func TestErrorAfterRowsDiscardsThem(t *testing.T) {
	late := sqltest.Value(1)
	late.Errors = sqltest.Fail(1205).Errors
	db, _ := start(t, on(query, late, sqltest.Value(2), late), quick())
	all, err := sqlretry.Query[int](t.Context(), db, query)
	require.NoError(t, err)
	assert.Equal(t, []int{2}, all)
	one, err := sqlretry.Scalar[int](t.Context(), db, query)
	require.NoError(t, err)
	assert.Equal(t, 7, one)
}

type Audit struct{ Edited *time.Time }

type record struct {
	*Audit
	ID    string `db:"PackageId"`
	Count int
	GUID  *string
}

func TestScanning(t *testing.T) {
	at := time.Date(2024, 2, 29, 1, 2, 3, 400, time.UTC)
	guid := [16]byte{3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15}
	reply := sqltest.Reply{
		Columns: []string{"packageID", "COUNT", "Edited", "Guid"}, Rows: [][]any{{"é", 1, at, guid}, {"b", 2, nil, nil}},
	}
	db, _ := start(t, sqltest.Script{Request: func(r sqltest.Request) sqltest.Reply {
		switch {
		case strings.Contains(r.Text, "none"):
			return sqltest.Reply{Columns: []string{"n"}}
		case strings.Contains(r.Text, "twice"):
			return sqltest.Reply{Columns: []string{"Count", "count"}}
		case strings.Contains(r.Text, " "):
			return reply
		}
		return sqltest.Reply{}
	}}, quick())
	want := []record{{&Audit{&at}, "é", 1, new("00010203-0405-0607-0809-0A0B0C0D0E0F")}, {&Audit{}, "b", 2, nil}}

	records, err := sqlretry.ExecQuery[record](t.Context(), db, update+strings.Repeat(" ", 9000), 1)
	require.NoError(t, err)
	assert.Equal(t, want, records)
	pointers, err := sqlretry.Query[*record](t.Context(), db, query)
	require.NoError(t, err)
	assert.Equal(t, []*record{&want[0], &want[1]}, pointers)
	id, err := sqlretry.Scalar[string](t.Context(), db, query)
	require.NoError(t, err)
	assert.Equal(t, "é", id)

	_, err = sqlretry.One[int](t.Context(), db, "SELECT none")
	require.ErrorIs(t, err, sql.ErrNoRows)
	_, err = sqlretry.One[record](t.Context(), db, "SELECT twice")
	require.ErrorContains(t, err, "two columns")
	_, err = sqlretry.Query[Audit](t.Context(), db, query)
	require.ErrorContains(t, err, `no field for column 1, "packageID"`)
	_, err = sqlretry.Query[string](t.Context(), db, query)
	require.ErrorContains(t, err, "4 columns")
}

func TestProvide(t *testing.T) {
	db, _ := start(t, on(""), quick())
	for cfg, want := range map[*sqlretry.Config]string{
		{}: "", {MaxAttempts: -1}: "MaxAttempts", {CommandTimeout: -1}: "CommandTimeout",
	} {
		c := dig.New()
		require.NoError(t, errors.Join(sqlretry.Provide(c), c.Provide(db.SQL),
			c.Provide(func() sqlretry.Config { return *cfg })))
		err := c.Invoke(func(wired *sqlretry.DB) { assert.Same(t, db.SQL(), wired.SQL()) })
		if want == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, want)
		}
	}
}

func BenchmarkQuery(b *testing.B) {
	type row struct {
		ID    string
		Count int
	}
	for _, size := range []int{1, 10000} {
		reply := sqltest.Reply{Columns: []string{"Id", "Count"}, Rows: slices.Repeat([][]any{{"a", 1000}}, size)}
		db, _ := start(b, sqltest.Script{Request: func(sqltest.Request) sqltest.Reply { return reply }}, quick())
		b.Run(fmt.Sprintf("rows=%d/sqlretry", size), func(b *testing.B) {
			for b.Loop() {
				_, err := sqlretry.Query[row](b.Context(), db, query)
				require.NoError(b, err)
			}
		})
		b.Run(fmt.Sprintf("rows=%d/by-hand", size), func(b *testing.B) {
			for b.Loop() {
				rows, err := db.SQL().QueryContext(b.Context(), query)
				require.NoError(b, err)
				var all []row
				for err == nil && rows.Next() {
					all = append(all, row{})
					err = rows.Scan(&all[len(all)-1].ID, &all[len(all)-1].Count)
				}
				require.NoError(b, errors.Join(err, rows.Err()))
			}
		})
	}
}
