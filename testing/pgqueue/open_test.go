//go:build integration

package pgqueue

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/programtest"
	"github.com/jobmill/jobmill/testing/testenv"
)

func plainPool(t *testing.T, address string) *sql.DB {
	db, err := sql.Open("pgx", address)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func TestItOpensFromAStringOrAPool(t *testing.T) {
	for name, opener := range map[string]func(t *testing.T, address string) (*pgstore.Store, error){
		"keys and values": func(t *testing.T, address string) (*pgstore.Store, error) {
			u, err := url.Parse(address)
			require.NoError(t, err)
			password, _ := u.User.Password()
			text := "host=" + u.Hostname() + " port=" + u.Port() + " user=" + u.User.Username() + " password='" +
				password + "' dbname=" + u.Path[1:]
			return pgstore.Open(t.Context(), text, pgstore.Config{})
		},
		"pgxpool": func(t *testing.T, address string) (*pgstore.Store, error) {
			return pgstore.OnPool(t.Context(), newPool(t, address), pgstore.Config{})
		},
		"database/sql": func(t *testing.T, address string) (*pgstore.Store, error) {
			return pgstore.New(t.Context(), plainPool(t, address), pgstore.Config{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			store, err := opener(t, newDatabase(t))
			require.NoError(t, err)
			defer store.Close()
			execute(t, store.DB(), createEffects)
			q := newQueue(t, store)
			stop := programtest.Serve(t, q, queue.WorkerConfig{}, writeEffect)
			enqueue(t, q, 3)
			awaitSuccesses(t, q, 3)
			require.NoError(t, stop())
			requireEachEffectOnce(t, store.DB(), 3)
		})
	}
}

func TestNodesThatStartTogetherMigrateOnce(t *testing.T) {
	address := newDatabase(t)
	var nodes sync.WaitGroup
	for range 8 {
		nodes.Go(func() {
			store, err := pgstore.Open(t.Context(), address, pgstore.Config{Schema: "Jobs"})
			if assert.NoError(t, err) {
				assert.NoError(t, store.Close())
			}
		})
	}
	nodes.Wait()
	assert.Equal(t, 1, number(t, plainPool(t, address), "SELECT count(*) FROM jobs.format"))
}

func TestADBARunsTheMigrationForALoginWithFewRights(t *testing.T) {
	cluster := env.Cluster(t)
	require.NoError(t, cluster.Exec(t.Context(), "CREATE ROLE app LOGIN"))
	address := strings.Replace(cluster.URL, "postgres@", "app@", 1)
	_, err := pgstore.Open(t.Context(), address, pgstore.Config{NoMigrate: true})
	require.ErrorIs(t, err, queue.ErrNoSchema)
	_, err = pgstore.Open(t.Context(), address, pgstore.Config{})
	require.ErrorContains(t, err, "jobmill migrate --print")

	script, err := pgstore.MigrationSQL("")
	require.NoError(t, err)
	const grants = `GRANT USAGE ON SCHEMA jobmill TO app; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA jobmill TO app`
	for _, statements := range []string{script, script, grants} {
		require.NoError(t, cluster.Exec(t.Context(), statements))
	}
	q := node(t, address)
	programtest.Serve(t, q, queue.WorkerConfig{}, nothing)
	enqueue(t, q, 3)
	awaitSuccesses(t, q, 3)
}

func TestAFormatThatIsTooNewIsRefused(t *testing.T) {
	address := newDatabase(t)
	store := open(t, address, pgstore.Config{})
	execute(t, store.DB(), "UPDATE jobmill.format SET version = 99, usable_from = 99")
	_, err := pgstore.Open(t.Context(), address, pgstore.Config{})
	require.ErrorIs(t, err, queue.ErrFormatTooNew)
	_, err = task.Enqueue(t.Context(), newQueue(t, store), 1)
	assert.ErrorIs(t, err, queue.ErrFormatTooNew, "a store that was open already")
}

// demandPasswords has a cluster check the password of the role app, and returns that role's URL without one.
func demandPasswords(t *testing.T, cluster *testenv.Cluster, password string) string {
	db := plainPool(t, cluster.URL)
	execute(t, db, "CREATE ROLE app SUPERUSER LOGIN PASSWORD '"+password+"'")
	var rules string
	require.NoError(t, db.QueryRow("SHOW hba_file").Scan(&rules))
	require.NoError(t, os.WriteFile(rules, []byte("host all app all scram-sha-256\nhost all all all trust\n"), 0o600))
	require.NoError(t, errors.Join(cluster.Stop(t.Context()), cluster.Start(t.Context())))
	return strings.Replace(cluster.URL, "postgres@", "app@", 1)
}

func TestAPasswordThatChangesIsAskedForAgain(t *testing.T) {
	cluster := env.Cluster(t)
	address := demandPasswords(t, cluster, "first-token")
	_, err := pgstore.Open(t.Context(), strings.Replace(address, "app@", "app:wrong-token@", 1), pgstore.Config{})
	require.ErrorContains(t, err, "password authentication failed")
	assert.NotContains(t, err.Error(), "wrong-token")

	var token atomic.Value
	token.Store("first-token")
	store := open(t, address, pgstore.Config{Password: func(context.Context) (string, error) {
		return token.Load().(string), nil
	}})
	q := newQueue(t, store)
	enqueue(t, q, 1)
	token.Store("second-token")
	require.NoError(t, cluster.Exec(t.Context(), "ALTER ROLE app PASSWORD 'second-token'"))
	require.NoError(t, cluster.Exec(t.Context(),
		"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = 'app'"))
	enqueue(t, q, 1)
	assert.Equal(t, 2, number(t, store.DB(), "SELECT count(*) FROM jobmill.job"))
}

func TestUnderTheHostWithAReplica(t *testing.T) {
	primary, replica := newDatabase(t), newDatabase(t) // Another database shows which one answers.
	enqueue(t, newQueue(t, open(t, replica, pgstore.Config{Schema: "app"})), 7)
	file := filepath.Join(t.TempDir(), "settings.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"QueueDb": {"Schema": "app"}}`), 0o600))
	variables := map[string]string{"QueueDb__ConnectionString": primary, "QueueReplicaDb__ConnectionString": replica}

	var log strings.Builder
	code := host.New(func(q *queue.Queue) loop.JobFunc {
		return func(ctx context.Context) error {
			receipt, err := task.Enqueue(ctx, q, 1)
			if err == nil {
				_, err = q.Wait(ctx, receipt.ID)
			}
			counts, countErr := q.Counts(ctx)
			assert.Equal(t, 7, counts[queue.Ready])
			return errors.Join(err, countErr)
		}
	}, pgstore.Provide, queue.Provide, task.Provide(func() work.Handler[int] { return nothing })).
		Run(t.Context(), []string{"-Once", "-Configuration", file},
			func(name string) string { return variables[name] }, io.Discard, &log)
	require.Zero(t, code, log.String())
	assert.Equal(t, 1, number(t, plainPool(t, primary), "SELECT count(*) FROM app.job"))
}

func TestTextIsStoredWholeOrRefusedByName(t *testing.T) {
	const note = queue.Kind[json.RawMessage]("note")
	const payload = `{"z":1.50,"a":"it's \u0000 \\ é","z":1e400}` // The type jsonb would change or refuse each part.
	store := open(t, newDatabase(t), pgstore.Config{})
	q := newQueue(t, store)
	receipt, err := note.Enqueue(t.Context(), q, json.RawMessage(payload), queue.MaxAttempts(1))
	require.NoError(t, err)
	var stored string
	require.NoError(t, store.DB().QueryRow("SELECT payload FROM jobmill.job").Scan(&stored))
	assert.Equal(t, payload, stored) //nolint:testifylint // The bytes matter, and not only the value.

	const odd = "a\x00b"
	worker, err := queue.NewWorker(q, queue.WorkerConfig{Name: odd})
	require.NoError(t, err)
	note.Handle(worker, func(ctx context.Context, _ json.RawMessage) error {
		queue.Log(ctx).Info(odd)
		queue.SetProgress(ctx, .5, odd)
		return errors.Join(queue.SaveCheckpoint(ctx, odd), errors.New(odd))
	})
	_, err = worker.RunUntilIdle(t.Context())
	require.NoError(t, err)
	job, err := q.Job(t.Context(), receipt.ID)
	require.NoError(t, err)
	assert.Equal(t, []any{queue.Failed, "a\uFFFDb"}, []any{job.State, job.LastError()})
	groups, err := q.Failures(t.Context(), 1)
	require.NoError(t, err)
	assert.Len(t, groups, 1)

	for name, option := range map[string]queue.Option{
		"unique key": queue.Unique(odd), "limit key": queue.LimitKey("g", odd), "queue": queue.On(odd),
	} {
		_, err := task.Enqueue(t.Context(), q, 1, option)
		require.ErrorContains(t, err, name)
	}
	for _, filter := range []queue.Filter{{Queue: odd}, {Kind: odd}, {Text: odd + "\xff"}} {
		page, err := q.List(t.Context(), filter, queue.Page{})
		require.NoError(t, err)
		assert.Empty(t, page.Jobs)
	}
	_, err = q.Search(t.Context(), queue.Filter{}, odd+"\xff")
	require.NoError(t, err)
	assert.NotContains(t, errors.Join(q.PauseRecurring(t.Context(), odd), q.Pause(t.Context(), odd)).Error(), "SQLSTATE")
}
