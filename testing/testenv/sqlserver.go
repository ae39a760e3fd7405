package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/testcontainers/testcontainers-go"

	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
	"github.com/jobmill/jobmill/modules/work"
)

const sqlServerImage = "mcr.microsoft.com/mssql/server:2022-latest"

// SQLServer is a T-SQL engine.
type SQLServer struct {
	ConnectionString string // Its login may create databases.

	admin           *sqlfactory.Pool
	version, origin string
	administering   sync.Mutex
}

func (s *SQLServer) String() string { return s.version + ", " + s.origin }

// SQLServer returns the T-SQL engine. Its name in [EnvLeaveOut] is sqlserver.
func (e *Env) SQLServer(t testing.TB) *SQLServer {
	t.Helper()
	return Need(t, "sqlserver", e.sqlServer)
}

func (e *Env) findSQLServer(ctx context.Context) (_ *SQLServer, err error) {
	s := &SQLServer{ConnectionString: os.Getenv(EnvSQLServer), origin: "from " + EnvSQLServer}
	given := s.ConnectionString != ""
	if !given {
		ctx, err = e.startSQLServer(ctx, s)
		if err != nil {
			return nil, err
		}
	}
	s.admin, err = openPool(s.ConnectionString)
	if err != nil {
		return nil, err
	}
	e.onExit(s.admin.Close)
	if given {
		err = s.admin.Probe(ctx)
	} else {
		err = await(ctx, s.admin.Probe)
	}
	if err != nil {
		return nil, err
	}
	version, err := sqlretry.Scalar[string](ctx, s.admin, "SELECT @@VERSION")
	s.version, _, _ = strings.Cut(version, "\n")
	return s, err
}

func (e *Env) startSQLServer(ctx context.Context, s *SQLServer) (context.Context, error) {
	program, err := exec.LookPath("sqlservr")
	installed := err == nil
	switch {
	case !installed && !mayHaveDocker():
		return nil, fmt.Errorf("none was found; set %s to a connection string, put sqlservr on the PATH, "+
			"or start Docker", EnvSQLServer)
	case os.Getenv(EnvAcceptEULA) != "Y":
		return nil, fmt.Errorf("starting it means accepting Microsoft's licence; "+
			"run make integration ACCEPT_EULA=Y, or set %s", EnvSQLServer)
	}
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	port, password := ports[0], "aA1-"+rand.Text()
	s.ConnectionString = "Server=127.0.0.1," + port + ";User ID=sa;TrustServerCertificate=True;Password=" + password
	if installed {
		s.origin = "from the PATH"
		return e.startProgram(ctx, program, []string{
			"ACCEPT_EULA=Y", "MSSQL_SA_PASSWORD=" + password, "MSSQL_IP_ADDRESS=127.0.0.1", "MSSQL_TCP_PORT=" + port,
		})
	}
	s.origin = "in a container"
	return ctx, e.startContainer(ctx, map[string]string{"1433": port}, testcontainers.ContainerRequest{
		Image: sqlServerImage, Env: map[string]string{"ACCEPT_EULA": "Y", "MSSQL_SA_PASSWORD": password},
	})
}

func openPool(connectionString string) (*sqlfactory.Pool, error) {
	return sqlfactory.Open(sqlfactory.Config{
		ConnectionString: sqlfactory.Fixed(connectionString),
		Telemetry:        work.Telemetry{Logger: slog.New(slog.DiscardHandler)},
	})
}

// IsBabelfish reports whether the engine is Babelfish for PostgreSQL, which runs T-SQL but has its own locking and plans.
func (s *SQLServer) IsBabelfish() bool { return strings.Contains(s.version, "Babelfish") }

// SkipOnBabelfish skips a test that needs what only SQL Server itself does.
func (s *SQLServer) SkipOnBabelfish(t testing.TB, lacks string) {
	t.Helper()
	if s.IsBabelfish() {
		t.Skip("Babelfish lacks " + lacks)
	}
}

// Database is an empty database of one test's own.
type Database struct {
	*sqlfactory.Pool
	ConnectionString string // More keys can be added after a semicolon; the last of a name wins.
}

// NewDatabase creates a database and runs each batch of schema in it. It is dropped when the test ends,
// by when the test must have closed its own connections.
func (s *SQLServer) NewDatabase(t testing.TB, schema ...string) *Database {
	t.Helper()
	name := UniqueName("jobmill")
	s.Admin(t, "CREATE DATABASE "+name)
	s.DropLater(t, "DATABASE "+name)
	db := &Database{ConnectionString: s.ConnectionString + ";Database=" + name}
	var err error
	db.Pool, err = openPool(db.ConnectionString)
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	for _, batch := range schema {
		_, err := db.SQL().ExecContext(t.Context(), batch)
		require.NoError(t, err)
	}
	return db
}

// Admin runs a batch outside any test's database.
func (s *SQLServer) Admin(t testing.TB, batch string) {
	t.Helper()
	assert.NoError(t, s.administer(t.Context(), batch))
}

// administer takes turns, since Babelfish cannot create or drop two databases at once.
func (s *SQLServer) administer(ctx context.Context, batch string) error {
	s.administering.Lock()
	defer s.administering.Unlock()
	_, err := s.admin.SQL().ExecContext(ctx, batch)
	return err
}

// DropLater drops an object, such as "LOGIN name", when the test ends.
func (s *SQLServer) DropLater(t testing.TB, object string) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), time.Minute)
		defer cancel()
		// The server takes a moment to notice that a connection has closed.
		assert.NoError(t, await(ctx, func(ctx context.Context) error {
			return s.administer(ctx, "DROP "+object)
		}))
	})
}

// ScriptedSQL runs a stand-in SQL Server that offers encryption, until the test ends.
func (e *Env) ScriptedSQL(t testing.TB, script sqltest.Script) *sqltest.Server {
	script.Certificates = append(script.Certificates, e.Certificate(t).TLS)
	server, err := sqltest.Start(script)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server
}

// UniqueName returns prefix with random letters and digits, fit for a database, a container or a table.
func UniqueName(prefix string) string { return prefix + strings.ToLower(rand.Text()[:12]) }
