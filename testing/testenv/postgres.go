package testenv

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // It registers the driver "pgx".
	"github.com/stretchr/testify/require"
	"github.com/testcontainers/testcontainers-go"
)

// EnvPostgres is the variable that holds the URL of a PostgreSQL server whose login may create databases and roles.
const EnvPostgres = "JOBMILL_TEST_POSTGRES"

const postgresImage = "postgres:17"

// Postgres is a PostgreSQL server.
type Postgres struct {
	URL    string // That of a login which may create databases and roles.
	origin string
}

func (p *Postgres) String() string { return "PostgreSQL, " + p.origin }

// Postgres returns the PostgreSQL server that all tests share.
func (e *Env) Postgres(t testing.TB) *Postgres {
	t.Helper()
	return Need(t, "postgres", e.postgres)
}

func (e *Env) findPostgres(ctx context.Context) (*Postgres, error) {
	if address := os.Getenv(EnvPostgres); address != "" {
		server := &Postgres{URL: address, origin: "from " + EnvPostgres}
		return server, await(ctx, server.ping)
	}
	if _, err := postgresProgram("initdb"); err == nil {
		cluster, err := NewCluster(ctx, "max_connections=300")
		if err != nil {
			return nil, err
		}
		e.onExit(cluster.Remove)
		return &cluster.Postgres, nil
	}
	if !mayHaveDocker() {
		return nil, fmt.Errorf("there is no server: set %s, install PostgreSQL, or start Docker", EnvPostgres)
	}
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	server := &Postgres{URL: loopbackURL(ports[0]), origin: "the container " + postgresImage}
	err = e.startContainer(ctx, map[string]string{"5432": ports[0]}, testcontainers.ContainerRequest{
		Image: postgresImage, Env: map[string]string{"POSTGRES_HOST_AUTH_METHOD": "trust"},
		Cmd: []string{"-c", "max_connections=300"},
	})
	if err != nil {
		return nil, err
	}
	return server, await(ctx, server.ping)
}

func loopbackURL(port string) string {
	return "postgres://postgres@127.0.0.1:" + port + "/postgres?sslmode=disable"
}

func (p *Postgres) ping(ctx context.Context) error { return p.Exec(ctx, "SELECT 1") }

// Exec runs a statement on a connection of its own.
func (p *Postgres) Exec(ctx context.Context, statement string) error {
	db, err := sql.Open("pgx", p.URL)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, statement)
	return err
}

// CreateDatabase returns the URL of a new, empty database, and a function that drops it.
func (p *Postgres) CreateDatabase(ctx context.Context) (address string, drop func() error, _ error) {
	parsed, err := url.Parse(p.URL)
	if err != nil {
		return "", nil, errors.New("the server's address is not a URL")
	}
	name := "jobmill_" + strings.ToLower(rand.Text()[:12])
	parsed.Path = "/" + name
	drop = func() error { return p.Exec(context.WithoutCancel(ctx), "DROP DATABASE "+name+" WITH (FORCE)") }
	return parsed.String(), drop, p.Exec(ctx, "CREATE DATABASE "+name)
}

// NewDatabase returns the URL of an empty database that lasts until the test ends.
func (p *Postgres) NewDatabase(t testing.TB) string {
	t.Helper()
	address, drop, err := p.CreateDatabase(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, drop()) })
	return address
}

// ProxyPostgres returns a proxy for the server of a URL, and the URL that goes through it.
func ProxyPostgres(address string) (_ *Proxy, proxied string, _ error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Port() == "" {
		return nil, "", errors.New("the address cannot be read; it needs the form postgres://USER@HOST:PORT/DATABASE")
	}
	p, err := NewProxy(parsed.Host)
	if err != nil {
		return nil, "", err
	}
	parsed.Host = p.Addr().String()
	return p, parsed.String(), nil
}

// postgresProgram finds one of the server's programs. Debian keeps those off the PATH.
func postgresProgram(name string) (string, error) {
	if installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(installed) > 0 {
		return slices.Max(installed), nil
	}
	return exec.LookPath(name)
}

// asServerUser returns a command that does not run as root, which PostgreSQL and PgBouncer refuse.
func asServerUser(ctx context.Context, program string, args ...string) *exec.Cmd {
	if os.Geteuid() == 0 {
		program, args = "setpriv", append([]string{"--reuid", serverUser(), "--clear-groups", program}, args...)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = os.TempDir()
	return cmd
}

func serverUser() string {
	if _, err := user.Lookup("postgres"); err == nil {
		return "postgres"
	}
	return "nobody"
}

// serverDir returns a new directory that belongs to the user of [asServerUser].
func serverDir() (string, error) {
	dir, err := os.MkdirTemp("", "jobmill-postgres-")
	if err == nil && os.Geteuid() == 0 {
		err = exec.Command("chown", serverUser(), dir).Run()
	}
	return dir, err
}
