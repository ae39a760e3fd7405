package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Cluster is a PostgreSQL server on loopback that its owner can stop, start, copy and promote.
type Cluster struct {
	Postgres
	Port     string
	dir      string
	settings []string
}

// NewCluster starts a server from the programs on this machine. Each setting has the form name=value.
func NewCluster(ctx context.Context, settings ...string) (*Cluster, error) {
	return newCluster(ctx, settings, "initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8",
		"--locale=C", "--no-sync")
}

// Cluster returns a server that belongs to one test.
func (e *Env) Cluster(t testing.TB, settings ...string) *Cluster {
	t.Helper()
	cluster := Need(t, "postgres-programs", func() (*Cluster, error) { return NewCluster(t.Context(), settings...) })
	t.Cleanup(func() { require.NoError(t, cluster.Remove()) })
	return cluster
}

// Replica starts a streaming replica of c.
func (c *Cluster) Replica(ctx context.Context) (*Cluster, error) {
	return newCluster(ctx, c.settings, "pg_basebackup", "--dbname="+c.URL,
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync")
}

// newCluster has a program fill the data directory, and starts a server on it.
func newCluster(ctx context.Context, settings []string, program string, args ...string) (*Cluster, error) {
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Postgres: Postgres{URL: loopbackURL(ports[0]), origin: "from this machine's programs"}, Port: ports[0],
		settings: settings,
	}
	c.dir, err = serverDir()
	if err != nil {
		return nil, err
	}
	err = c.run(ctx, program, args...)
	if err == nil {
		err = c.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	return c, nil
}

func (c *Cluster) run(ctx context.Context, name string, args ...string) error {
	program, err := postgresProgram(name)
	if err != nil {
		return fmt.Errorf("install PostgreSQL's server: %w", err)
	}
	output, err := asServerUser(ctx, program,
		append([]string{"--pgdata=" + filepath.Join(c.dir, "data")}, args...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, output)
	}
	return nil
}

// Start returns once the server takes connections.
func (c *Cluster) Start(ctx context.Context) error {
	settings := append([]string{"port=" + c.Port, "listen_addresses=127.0.0.1", "unix_socket_directories=" + c.dir},
		c.settings...)
	return c.run(ctx, "pg_ctl", "start", "--wait", "--timeout=300", "--log="+c.LogFile(),
		"--options=-c "+strings.Join(settings, " -c "))
}

// LogFile returns the path of the server's log.
func (c *Cluster) LogFile() string { return filepath.Join(c.dir, "log") }

// Stop shuts the server down cleanly.
func (c *Cluster) Stop(ctx context.Context) error { return c.run(ctx, "pg_ctl", "stop", "--mode=fast") }

// Crash ends the server at once, so that its next start has to recover.
func (c *Cluster) Crash(ctx context.Context) error {
	return c.run(ctx, "pg_ctl", "stop", "--mode=immediate")
}

// Promote makes a replica a primary.
func (c *Cluster) Promote(ctx context.Context) error {
	return c.run(ctx, "pg_ctl", "promote", "--wait")
}

// Remove ends the server and deletes its files.
func (c *Cluster) Remove() error {
	_ = c.Crash(context.Background()) // It may have been stopped already.
	return os.RemoveAll(c.dir)
}

// PgBouncer is a pooler in transaction mode, in front of a server.
type PgBouncer struct{ port string }

func (*PgBouncer) String() string { return "PgBouncer, from this machine's programs" }

// Through returns the URL that reaches a database through the pooler.
func (b *PgBouncer) Through(address string) string {
	parsed, _ := url.Parse(address) // It has been parsed before.
	parsed.Host, parsed.RawQuery = "127.0.0.1:"+b.port, "sslmode=disable"
	return parsed.String()
}

// PgBouncer returns a pooler in front of [Env.Postgres].
func (e *Env) PgBouncer(t testing.TB) *PgBouncer {
	t.Helper()
	e.Postgres(t)
	return Need(t, "pgbouncer", e.pgBouncer)
}

func (e *Env) startPgBouncer(ctx context.Context) (*PgBouncer, error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
		if err != nil {
			return nil, errors.New("it is not installed")
		}
	}
	server, serverErr := e.postgres()
	ports, portErr := freePorts(1)
	dir, dirErr := serverDir()
	if err := errors.Join(serverErr, portErr, dirErr); err != nil {
		return nil, err
	}
	e.onExit(func() error { return os.RemoveAll(dir) })
	target, err := url.Parse(server.URL)
	if err != nil {
		return nil, errors.New("the server's address is not a URL")
	}
	login := fmt.Sprintf("host=%s port=%s user=%s", target.Hostname(), target.Port(), target.User.Username())
	if password, given := target.User.Password(); given {
		login += " password=" + password
	}
	config := filepath.Join(dir, "pgbouncer.ini")
	err = os.WriteFile(config, []byte(strings.Join([]string{
		"[databases]", "* = " + login,
		"[pgbouncer]", "listen_addr = 127.0.0.1", "listen_port = " + ports[0], "unix_socket_dir =", "auth_type = any",
		"pool_mode = transaction", "server_round_robin = 1", "max_client_conn = 300", "log_connections = 0",
		"log_disconnections = 0",
	}, "\n")+"\n"), 0o644)
	if err != nil {
		return nil, err
	}
	cmd := asServerUser(ctx, program, config)
	ctx, err = e.startProgram(ctx, cmd.Args[0], nil, cmd.Args[1:]...)
	if err != nil {
		return nil, err
	}
	bouncer := &PgBouncer{port: ports[0]}
	return bouncer, await(ctx, (&Postgres{URL: bouncer.Through(server.URL)}).ping)
}
