package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/jobmill/jobmill/modules/work"
)

// IsConnectionString tells a PostgreSQL URL or key-value string from the name of another database,
// for programs that take several.
func IsConnectionString(database string) bool {
	libpq := regexp.MustCompile(`^\s*postgres(ql)?://|^([^;]*\s)?(host|hostaddr|dbname|service)\s*=`)
	return libpq.MatchString(database) || isNpgsql(database)
}

func isNpgsql(database string) bool {
	return regexp.MustCompile(`(?i)^\s*host\s*=[^\s;]*;|;\s*username\s*=`).MatchString(database)
}

// defaultPoolSize bounds the pool that [Open] makes, unless the string has pool_max_conns.
const defaultPoolSize = 20

// Open opens a store from a URL or a key-value string, as libpq reads them, and creates or upgrades its
// tables. Several nodes may do so at once. [Store.Close] closes the pool that it makes.
func Open(ctx context.Context, connectionString string, cfg Config) (*Store, error) {
	config, err := parse(connectionString)
	if err != nil {
		return nil, err
	}
	s, err := open(ctx, config, cfg)
	if err != nil {
		return nil, err
	}
	program := config.ConnConfig.Copy()
	if s.server.pooled && program.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		program.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	var options []stdlib.OptionOpenDB
	if config.BeforeConnect != nil {
		options = append(options, stdlib.OptionBeforeConnect(config.BeforeConnect))
	}
	s.db, s.ownsDB = stdlib.OpenDB(*program, options...), true
	s.db.SetMaxOpenConns(int(config.MaxConns))
	s.db.SetMaxIdleConns(int(config.MaxConns))
	s.db.SetConnMaxIdleTime(time.Minute)
	s.db.SetConnMaxLifetime(config.MaxConnLifetime)
	return s, nil
}

func parse(connectionString string) (*pgxpool.Config, error) {
	const forms = "write it as postgres://USER:PASSWORD@HOST/DATABASE, or as host=HOST dbname=DATABASE user=USER"
	if strings.TrimSpace(connectionString) == "" || isNpgsql(connectionString) {
		return nil, errors.New("pgstore: the connection string is empty, or in Npgsql's form; " + forms)
	}
	config, err := pgxpool.ParseConfig(strings.TrimSpace(connectionString))
	if err != nil {
		// pgx's error repeats the string, and cannot find the password in one that is malformed.
		cause := err.Error()[strings.LastIndex(err.Error(), "`")+1:]
		cause, _, _ = strings.Cut(strings.TrimPrefix(cause, ": "), " (")
		return nil, fmt.Errorf("pgstore: the connection string cannot be read (%.80s); %s", cause, forms)
	}
	if !strings.Contains(connectionString, "pool_max_conns") {
		config.MaxConns = defaultPoolSize
	}
	return config, nil
}

// OnPool opens a store on the program's pgx pool, which stays the caller's. The store makes up to
// [MaxConnections] further connections in the same way, so that a busy pool cannot hold up a lease's renewal.
func OnPool(ctx context.Context, pool *pgxpool.Pool, cfg Config) (*Store, error) {
	if pool == nil {
		return nil, errors.New("pgstore: the pool is nil; pass a *pgxpool.Pool, or use Open")
	}
	s, err := open(ctx, pool.Config(), cfg)
	if err != nil {
		return nil, err
	}
	s.db, s.ownsDB = stdlib.OpenDBFromPool(pool), true // To close that leaves the pool open.
	return s, nil
}

// New is [OnPool] for a *sql.DB from pgx's stdlib. The store copies the settings of one of its connections,
// so if the password changes, also set [Config.Password].
func New(ctx context.Context, db *sql.DB, cfg Config) (*Store, error) {
	if db == nil {
		return nil, errors.New("pgstore: the pool is nil; pass a *sql.DB, or use Open")
	}
	config, err := configOf(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	s, err := open(ctx, config, cfg)
	if err != nil {
		return nil, err
	}
	s.db = db
	return s, nil
}

func configOf(ctx context.Context, db *sql.DB) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig("")
	if err != nil {
		return nil, err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return config, conn.Raw(func(raw any) error {
		ours, ok := raw.(*stdlib.Conn)
		if !ok {
			return fmt.Errorf(`the pool's connections are %T; open it with the driver "pgx", from github.com/jackc/pgx/v5/stdlib`, raw)
		}
		config.ConnConfig = ours.Conn().Config()
		config.ConnConfig.OnNotification = nil // It belongs to that connection.
		return nil
	})
}

// connectTimeout bounds the attempt at each host, unless the string has connect_timeout.
const connectTimeout = 10 * time.Second

// open returns a store that lacks only the program's pool. It edits config to suit both pools.
func open(ctx context.Context, config *pgxpool.Config, cfg Config) (*Store, error) {
	cfg.Schema = cmp.Or(cfg.Schema, DefaultSchema)
	statements, err := newStatements(cfg.Schema)
	if err != nil {
		return nil, err
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	if !cfg.ReadOnly && config.ConnConfig.ValidateConnect == nil {
		// Among several hosts this finds the primary, also after a failover.
		config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	if cfg.Password != nil {
		config.BeforeConnect = cfg.Password.setter(config.BeforeConnect)
	}
	s := &Store{
		cfg: cfg, sql: statements, openedAt: time.Now(),
		turns: make(chan struct{}, sharedConnections), refused: make(chan struct{}, 1),
	}
	s.notifier = newNotifier(s)
	own := ownPool(config)
	if err := s.prepare(ctx, own); err != nil {
		return nil, fmt.Errorf("pgstore: open the schema %s: %w", cfg.Schema, err)
	}
	if !s.server.pooled {
		own.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	}
	s.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), own)
	return s, err
}

func (p Password) setter(earlier func(context.Context, *pgx.ConnConfig) error) func(context.Context, *pgx.ConnConfig) error {
	return func(ctx context.Context, config *pgx.ConnConfig) error {
		return work.Isolate(func() (err error) {
			if earlier != nil {
				err = earlier(ctx, config)
			}
			if err == nil {
				config.Password, err = p(ctx)
			}
			return err
		})
	}
}

// connect makes one connection outside the pool.
func connect(ctx context.Context, config *pgxpool.Config) (*pgx.Conn, error) {
	one := config.ConnConfig.Copy()
	if config.BeforeConnect != nil {
		if err := config.BeforeConnect(ctx, one); err != nil {
			return nil, err
		}
	}
	conn, err := pgx.ConnectConfig(ctx, one)
	if err != nil || config.AfterConnect == nil {
		return conn, err
	}
	if err := config.AfterConnect(ctx, conn); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}
