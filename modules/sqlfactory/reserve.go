package sqlfactory

import (
	"database/sql"

	mssql "github.com/microsoft/go-mssqldb"
)

// poolDriver is the Driver() of a [Pool]'s *sql.DB. It leads back to what opened the pool.
type poolDriver struct {
	*mssql.Driver
	connector *connector
}

// Reserve opens a second pool of the given size beside a [Pool]'s SQL(), for work that must go on while
// that is used up. It logs in the same way, and follows the same connection string, Connection Lifetime
// included. The caller closes it. Reserve returns nil if db was not opened by this package.
func Reserve(db *sql.DB, size int) *sql.DB {
	source, ours := db.Driver().(poolDriver)
	if !ours {
		return nil
	}
	c := &connector{cfg: source.connector.cfg, observer: source.connector.observer, reserved: max(size, 1)}
	c.failedOver.Store(source.connector.failedOver.Load())
	c.pool = sql.OpenDB(c)
	c.pool.SetMaxOpenConns(c.reserved)
	return c.pool
}
