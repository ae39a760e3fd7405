//go:build integration

package integration

import (
	"context"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/work/solo"
	"github.com/jobmill/jobmill/testing/testenv"
)

// cluster runs replicas of a loop job that has one runner. They tell of all that they do in one channel, in order.
type cluster struct {
	t         *testing.T
	providers []any
	args      []string
	variable  string // It holds the connection string.
	events    chan string
}

// logWatcher turns the log lines of a standby into events.
type logWatcher struct {
	*cluster
	name string
}

func (w logWatcher) Write(line []byte) (int, error) {
	for _, message := range []string{"standing by", "exiting without a pass"} {
		if strings.Contains(string(line), message) {
			w.events <- w.name + " " + message
		}
	}
	return w.t.Output().Write(line)
}

// start runs a replica. wait returns its exit code.
func (c *cluster) start(name, connectionString string, args ...string) (stop func(), wait func() int) {
	job := func() loop.JobFunc {
		return func(ctx context.Context) error {
			c.events <- name + " runs"
			<-ctx.Done()
			c.events <- name + " ends: " + context.Cause(ctx).Error()
			return ctx.Err()
		}
	}
	ctx, stop := context.WithCancel(c.t.Context())
	code, ended := 0, make(chan struct{})
	go func() {
		defer close(ended)
		getenv := func(name string) string { return map[string]string{c.variable: connectionString}[name] }
		code = host.New(job, c.providers...).Run(ctx, append(args, c.args...), getenv, c.t.Output(), logWatcher{c, name})
	}()
	c.t.Cleanup(func() { <-ended })
	return stop, func() int { <-ended; return code }
}

func (c *cluster) expect(events ...string) {
	c.t.Helper()
	for _, want := range events {
		select {
		case got := <-c.events:
			require.Equal(c.t, want, got)
		case <-time.After(time.Minute):
			require.FailNow(c.t, "nothing happened", want)
		}
	}
}

// takeTurns cuts the first runner off, which to the others is a crash, and stops the second cleanly.
func (c *cluster) takeTurns(direct, proxied string, wire *testenv.Proxy) {
	c.t.Cleanup(wire.Close)
	c.events = make(chan string, 100)
	c.providers = append(c.providers, host.Name(testenv.UniqueName("job")))
	c.start("a", proxied)
	c.expect("a runs")
	stopB, waitB := c.start("b", direct)
	c.expect("b standing by")

	_, waitOnce := c.start("once", direct, "-Once")
	c.expect("once exiting without a pass")
	assert.Zero(c.t, waitOnce())

	restore := wire.CutOff()
	c.expect("a ends: "+solo.ErrLost.Error(), "b runs")
	restore()
	c.expect("a standing by")

	stopB()
	c.expect("b ends: shutting down", "a runs")
	assert.Zero(c.t, waitB())
}

func TestOneRunnerByABlobLease(t *testing.T) {
	t.Parallel()
	azurite := env.Azurite(t)
	endpoint, err := url.Parse(azurite.BlobURL("devstoreaccount1"))
	require.NoError(t, err)
	wire, err := testenv.NewProxy(endpoint.Host)
	require.NoError(t, err)
	direct := azurite.ConnectionString("devstoreaccount1", msistorage.EmulatorKey)
	c := &cluster{
		t: t, providers: []any{credential.Provide, msistorage.Provide}, variable: "Storage__ConnectionString",
		args: []string{"-OneRunner", "blob:Storage", "-CACertificatePath", azurite.CertificateFile},
	}
	c.takeTurns(direct, strings.ReplaceAll(direct, endpoint.Host, wire.Addr().String()), wire)
}

func TestOneRunnerByAPostgresQueue(t *testing.T) {
	t.Parallel()
	direct := env.Postgres(t).NewDatabase(t)
	wire, proxied, err := testenv.ProxyPostgres(direct)
	require.NoError(t, err)
	c := &cluster{
		t: t, providers: []any{pgstore.Provide, queue.Provide}, variable: "QueueDb__ConnectionString",
		args: []string{"-OneRunner", "queue", "-OneRunnerLeaseSeconds", "6"},
	}
	c.takeTurns(direct, proxied, wire)
}

func TestOneRunnerByAnApplicationLock(t *testing.T) {
	t.Parallel()
	direct := env.SQLServer(t).NewDatabase(t).ConnectionString
	wire, proxied, err := testenv.ProxySQLServer(direct)
	require.NoError(t, err)
	c := &cluster{
		t: t, providers: []any{sqlfactory.Provide}, variable: "GalleryDb__ConnectionString",
		args: []string{"-OneRunner", "sql:GalleryDb", "-OneRunnerLeaseSeconds", "6"},
	}
	c.takeTurns(direct, proxied, wire)
}

func TestAnApplicationLockIsHandedOverWithoutAWait(t *testing.T) {
	t.Parallel()
	locks := sqlfactory.Locks(env.SQLServer(t).NewDatabase(t).SQL())
	name := testenv.UniqueName("job")
	runner, err := locks(name, time.Second)
	require.NoError(t, err)
	standby, err := locks(name, time.Hour) // Without a handover, it would wait for 48 minutes.
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	held, err := runner.Acquire(ctx)
	require.NoError(t, err)
	require.True(t, held)
	held, err = standby.Acquire(ctx)
	require.NoError(t, err)
	require.False(t, held)

	released := make(chan error, 1)
	go func() { released <- runner.Release(ctx) }()
	for !held {
		held, err = standby.Acquire(ctx)
		require.NoError(t, err)
	}
	require.NoError(t, <-released)
	require.NoError(t, standby.Release(ctx))
}
