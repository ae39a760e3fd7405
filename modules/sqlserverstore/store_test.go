package sqlserverstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
	"github.com/jobmill/jobmill/modules/work"
)

// A scripted server cannot run T-SQL, but it can fail as a real one does.

func quiet() Config { return Config{Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)}} }

func oneRow(values ...any) sqltest.Reply {
	return sqltest.Reply{Columns: make([]string, len(values)), Rows: [][]any{values}}
}

func stored() sqltest.Reply { return oneRow(7, 0) }

// scripted starts a server that has current tables, and leaves every other request to answer.
func scripted(t *testing.T, answer func(sqltest.Request) sqltest.Reply) *sqltest.Server {
	server, err := sqltest.Start(sqltest.Script{Request: func(r sqltest.Request) sqltest.Reply {
		if strings.Contains(r.Text, "/* find format */") {
			return oneRow(FormatVersion, FormatVersion, 0, 1)
		}
		return answer(r)
	}})
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server
}

func open(t *testing.T, server *sqltest.Server, keys string) *Store {
	store, err := Open(t.Context(), server.ConnectionString()+keys, quiet())
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func onPlainPool(t *testing.T, server *sqltest.Server, size int) *Store {
	pool, err := sql.Open("sqlserver", server.ConnectionString())
	require.NoError(t, err)
	t.Cleanup(func() { pool.Close() })
	pool.SetMaxOpenConns(size)
	store, err := New(t.Context(), pool, quiet())
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func renew(ctx context.Context, tables driver.Tables) error {
	_, err := tables.Write(ctx, "", &driver.Change{Worker: &driver.WorkerWrite{Expect: 1, Data: []byte("{}")}})
	return err
}

// kindOf names the most telling of the engine's errors that err wraps.
func kindOf(err error) string {
	for _, kind := range []error{driver.ErrConflict, driver.ErrLocked, driver.ErrNoReply, driver.ErrBusy, driver.ErrFormatTooNew} {
		if errors.Is(err, kind) {
			return kind.Error()
		}
	}
	return ""
}

func TestFailuresAreReportedByTheirKind(t *testing.T) {
	const noPermission, failover, throttled = 229, 40613, 10936
	afterCommit := stored()
	afterCommit.Errors = sqltest.Fail(errDeadlock).Errors
	for name, c := range map[string]struct {
		reply       sqltest.Reply
		write, read error
	}{
		"a guard":          {sqltest.Fail(errConflict), driver.ErrConflict, driver.ErrConflict},
		"a duplicate key":  {sqltest.Fail(errDuplicateKey, 3621), driver.ErrConflict, driver.ErrConflict},
		"a lock":           {sqltest.Fail(errLockTimeout), driver.ErrLocked, driver.ErrLocked},
		"a deadlock":       {sqltest.Fail(errDeadlock), driver.ErrBusy, driver.ErrBusy},
		"throttling":       {sqltest.Fail(throttled), driver.ErrBusy, driver.ErrBusy},
		"a failover":       {sqltest.Fail(failover), driver.ErrNoReply, driver.ErrBusy},
		"a lost link":      {sqltest.Reply{Drop: true}, driver.ErrNoReply, driver.ErrBusy},
		"after the commit": {afterCommit, driver.ErrNoReply, driver.ErrBusy},
		"a later format":   {sqltest.Fail(errTooNew), driver.ErrFormatTooNew, driver.ErrFormatTooNew},
		"a missing right":  {sqltest.Fail(noPermission), nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			server := scripted(t, func(sqltest.Request) sqltest.Reply { return c.reply })
			store := open(t, server, "")
			err := renew(t.Context(), store)
			require.Error(t, err)
			assert.Equal(t, kindOf(c.write), kindOf(err), err)
			assert.Equal(t, errors.Is(err, driver.ErrFormatTooNew), errors.Is(err, driver.ErrUnusable))
			_, err = store.Read(t.Context(), "", &driver.Query{})
			require.Error(t, err)
			assert.Equal(t, kindOf(c.read), kindOf(err), err)
			assert.Len(t, server.Requests(), 3, "the engine repeats a call, and the store does not")
		})
	}
}

func TestTheStoreLeavesAFormerPrimary(t *testing.T) {
	for _, number := range []int32{976, 978, 983, 3906} {
		var stale atomic.Int64 // The connections up to this one lead to the former primary.
		server := scripted(t, func(r sqltest.Request) sqltest.Reply {
			if int64(r.Connection) <= stale.Load() {
				return sqltest.Fail(number)
			}
			return stored()
		})
		for _, store := range []*Store{open(t, server, ""), onPlainPool(t, server, 10)} {
			first, err := store.connections.pool.Conn(t.Context())
			require.NoError(t, err)
			require.NoError(t, errors.Join(renew(t.Context(), store), first.Close()))
			stale.Store(int64(len(server.Logins())))
			require.ErrorIs(t, renew(t.Context(), store), driver.ErrBusy)
			require.NoError(t, renew(t.Context(), store), "after error %d", number)
		}
	}
}

func TestTheStoresConnectionsHonourTheirLifetime(t *testing.T) {
	server := scripted(t, func(sqltest.Request) sqltest.Reply { return stored() })
	plain := onPlainPool(t, server, 10)
	plain.DB().SetConnMaxLifetime(time.Second)
	stores := []*Store{plain, open(t, server, ";Connection Lifetime=1")}
	original := len(server.Logins())
	for _, store := range stores {
		inARow := 0
		require.Eventually(t, func() bool {
			assert.NoError(t, renew(t.Context(), store))
			requests := server.Requests()
			inARow++
			if requests[len(requests)-1].Connection <= original {
				inARow = 0
			}
			return inARow > MaxConnections
		}, time.Minute, 20*time.Millisecond)
	}
}

func TestAPoolThatIsUsedUpHoldsUpNoCall(t *testing.T) {
	const size = 3
	server := scripted(t, func(sqltest.Request) sqltest.Reply { return stored() })
	for _, store := range []*Store{open(t, server, fmt.Sprint(";Max Pool Size=", size)), onPlainPool(t, server, size)} {
		for !exhausted(store.DB()) {
			conn, err := store.DB().Conn(t.Context())
			require.NoError(t, err)
			defer conn.Close()
		}
		require.NoError(t, renew(t.Context(), store))
		_, err := store.Read(t.Context(), "", &driver.Query{})
		require.NoError(t, err)
		assert.Equal(t, size, store.DB().Stats().MaxOpenConnections, "the program's pool is not changed")
	}
}

func TestABatchThatStopsHalfwayEndsTheCallersTransaction(t *testing.T) {
	const noPlan = 8622
	replies := []sqltest.Reply{oneRow(7, errConflict), sqltest.Fail(noPlan)}
	server := scripted(t, func(r sqltest.Request) (reply sqltest.Reply) {
		if strings.Contains(r.Text, "/* jobmill */") {
			reply, replies = replies[0], replies[1:]
		}
		return reply
	})
	store := open(t, server, "")
	tx, err := store.DB().BeginTx(t.Context(), nil)
	require.NoError(t, err)
	require.ErrorIs(t, renew(t.Context(), store.In(tx)), driver.ErrConflict)
	require.ErrorContains(t, renew(t.Context(), store.In(tx)), "rolled back")
	require.ErrorIs(t, tx.Commit(), sql.ErrTxDone)
}

func TestTransactHasNoTimeLimitAndTellsWhatBecameOfIt(t *testing.T) {
	const effect = "UPDATE effect SET n = 1"
	own := errors.New("the body's own")
	for name, c := range map[string]struct {
		request string
		reply   sqltest.Reply
		body    error
		want    error
	}{
		"a success":              {},
		"the body's error":       {body: own, want: own},
		"a deadlock":             {request: effect, reply: sqltest.Fail(errDeadlock), want: driver.ErrBusy},
		"a lost link":            {request: effect, reply: sqltest.Reply{Drop: true}, want: driver.ErrBusy},
		"a commit with no reply": {request: sqltest.Commit, reply: sqltest.Reply{Drop: true}, want: driver.ErrNoReply},
	} {
		server := scripted(t, func(r sqltest.Request) sqltest.Reply {
			if r.Text == c.request {
				return c.reply
			}
			return sqltest.Reply{}
		})
		err := open(t, server, ";Command Timeout=1").Transact(t.Context(), func(tx *sql.Tx, _ driver.Tables) error {
			if c.want == nil {
				<-time.After(1200 * time.Millisecond)
			}
			_, err := tx.ExecContext(t.Context(), effect)
			return errors.Join(err, c.body)
		})
		require.ErrorIs(t, err, c.want, name)
		assert.Equal(t, kindOf(c.want), kindOf(err), name)
	}
}

// plan returns a plan in which the given operator reads the table place, under one that scans a table variable.
func plan(operator string) string {
	return `<?xml version="1.0" encoding="utf-16"?><ShowPlanXML xmlns="http://schemas.microsoft.com/sqlserver/2004/07/showplan">
<BatchSequence><Batch><Statements><StmtSimple StatementText=" /* take places */ DELETE"><QueryPlan>
<RelOp PhysicalOp="Nested Loops"><NestedLoops>
<RelOp PhysicalOp="Table Scan"><TableScan><Object Table="[@taken]"/></TableScan></RelOp>
<RelOp PhysicalOp="` + operator + `"><IndexScan><Object Schema="[jobmill]" Table="[place]"/></IndexScan></RelOp>
</NestedLoops></RelOp></QueryPlan></StmtSimple></Statements></Batch></BatchSequence></ShowPlanXML>`
}

func TestCheckPlansFindsScansAndRunsNothing(t *testing.T) {
	check := func(reply sqltest.Reply) (*sqltest.Server, error) {
		server := scripted(t, func(sqltest.Request) sqltest.Reply { return reply })
		return server, open(t, server, "").CheckPlans(t.Context())
	}
	_, err := check(sqltest.Value(plan("Clustered Index Seek")))
	require.NoError(t, err)
	_, err = check(sqltest.Value(plan("Clustered Index Scan")))
	require.ErrorContains(t, err, `Clustered Index Scan of [place] in "/* take places */ DELETE"`)

	server, err := check(sqltest.Value("no plan"))
	require.ErrorIs(t, err, errors.ErrUnsupported)
	assert.NotContains(t, strings.Join(server.Texts(), ""), "INSERT")
}
