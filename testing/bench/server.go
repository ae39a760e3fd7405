package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/testenv"
)

type serverKind int

const (
	onSQLite serverKind = iota
	onPostgres
	onSQLServer
)

// server is where a table's databases are made. SQLite needs no address.
type server struct {
	kind    serverKind
	address string
}

// pick returns the target of this server. One across a network has PostgreSQL's.
func (s server) pick(sqlite, postgres float64) float64 {
	if s.kind == onSQLite {
		return sqlite
	}
	return postgres
}

// startPostgres starts a server that is set up as the peers' is, and returns the URL of its local socket.
func startPostgres(ctx context.Context) (address string, remove func(), _ error) {
	cluster, err := testenv.NewCluster(ctx, "shared_buffers=1GB", "max_wal_size=8GB")
	if err != nil {
		return "", nil, err
	}
	socket := url.Values{"host": {filepath.Dir(cluster.LogFile())}, "port": {cluster.Port}}
	return "postgres://postgres@/postgres?" + socket.Encode(), func() { _ = cluster.Remove() }, nil
}

// location is all that another process needs to open a database.
type location struct {
	Kind    serverKind
	Address string
	Schema  string
	Latency time.Duration // It is added to each round trip.
}

type store interface {
	queue.Store
	DB() *sql.DB
	Close() error
}

// database is an open queue.
type database struct {
	ctx      context.Context
	load     queuebench.Workload
	location location
	store    store
	distant  *distantStore // Nil unless there is latency.
	q        *queue.Queue
}

func quiet() work.Telemetry { return work.Telemetry{Logger: slog.New(slog.DiscardHandler)} }

func openDatabase(ctx context.Context, at location, load queuebench.Workload) (_ *database, err error) {
	d := &database{ctx: ctx, load: load, location: at}
	switch at.Kind {
	case onSQLite:
		d.store, err = sqlitestore.Open(ctx, at.Address)
	case onPostgres:
		d.store, err = pgstore.Open(ctx, at.Address, pgstore.Config{Schema: at.Schema})
	case onSQLServer:
		d.store, err = sqlserverstore.Open(ctx, at.Address, sqlserverstore.Config{Telemetry: quiet()})
	}
	if err != nil {
		return nil, err
	}
	var used queue.Store = d.store
	if at.Latency > 0 {
		d.distant = &distantStore{Store: d.store, latency: at.Latency}
		used = d.distant
	}
	cfg := queue.Config{Telemetry: quiet()}
	if at.Kind == onSQLServer {
		cfg.Prefix = queuebench.Prefix
	}
	d.q, err = queue.New(used, cfg)
	return d, err
}

// onFresh calls use with an empty database, and then removes it.
func (b *bench) onFresh(use func(*database) error) error {
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	at := location{Kind: b.server.kind, Address: b.server.address, Schema: "bench_" + rand.Text()}
	if at.Kind == onSQLite {
		at.Address = filepath.Join(dir, "jobs.db")
	}
	d, err := openDatabase(b.ctx, at, b.load)
	if err != nil {
		return err
	}
	defer d.store.Close()
	return errors.Join(use(d), d.empty())
}

// empty removes what a case has left on a server.
func (d *database) empty() error {
	ctx := context.WithoutCancel(d.ctx)
	switch store := d.store.(type) {
	case *pgstore.Store:
		return store.DropSchema(ctx)
	case *sqlserverstore.Store:
		_, err := d.q.ApplyAll(ctx, queue.Delete, queue.Filter{States: queue.States()})
		return err
	}
	return nil
}

// table returns the full name of a table of the program's own, which goes with the database.
func (d *database) table(name string) string {
	if d.location.Kind == onPostgres {
		return fmt.Sprintf("%s.%s", d.location.Schema, name)
	}
	return name
}

// distantStore stands for a database across a network.
type distantStore struct {
	queue.Store
	latency    time.Duration
	roundTrips atomic.Int64
}

func (s *distantStore) travel() {
	s.roundTrips.Add(1)
	time.Sleep(s.latency)
}

func (s *distantStore) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	s.travel()
	return s.Store.Read(ctx, prefix, query)
}

func (s *distantStore) Write(ctx context.Context, prefix string, change *driver.Change) (*driver.Written, error) {
	s.travel()
	return s.Store.Write(ctx, prefix, change)
}
