package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"
)

// NewDB returns a pool of the connections that open makes. Its transactions take the write lock
// as they begin, unless they are read-only, so none fails halfway for want of it.
func NewDB(open func(context.Context) (*Conn, error)) *sql.DB {
	return sql.OpenDB(connector(func(ctx context.Context) (driver.Conn, error) {
		conn, err := open(ctx)
		if err != nil {
			return nil, err
		}
		return &driverConn{conn: conn}, nil
	}))
}

// Lend returns a pool of one that runs statements inside the transaction that conn's owner has open.
// Its own Begin, Commit, Rollback and Close do nothing to conn.
func Lend(conn *Conn) *sql.DB {
	db := sql.OpenDB(connector(func(context.Context) (driver.Conn, error) { return &driverConn{conn: conn, lent: true}, nil }))
	db.SetMaxOpenConns(1)
	return db
}

type connector func(context.Context) (driver.Conn, error)

func (c connector) Connect(ctx context.Context) (driver.Conn, error) { return c(ctx) }
func (c connector) Driver() driver.Driver                            { return c }
func (c connector) Open(string) (driver.Conn, error)                 { return c(context.Background()) }

type driverConn struct {
	conn     *Conn
	lent     bool
	inTx     bool
	readOnly bool
}

// ErrRolledBack stops statements from running on their own after SQLite has ended their transaction.
var ErrRolledBack = errors.New("the transaction has ended: a statement in it was interrupted, rolled it back or tried to commit it")

func (c *driverConn) Close() error {
	if c.lent {
		return nil
	}
	return c.conn.Close()
}

// IsValid keeps a connection with a forgotten BEGIN, and its lock, out of the pool.
func (c *driverConn) IsValid() bool { return c.lent || c.conn.GetAutocommit() }

// ResetSession lets database/sql keep a connection whose transaction was cancelled.
func (c *driverConn) ResetSession(context.Context) error { return nil }

func (c *driverConn) Begin() (driver.Tx, error) {
	return c.BeginTx(context.Background(), driver.TxOptions{})
}

// BeginTx accepts every isolation level, since SQLite's transactions are serializable.
func (c *driverConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if !c.lent {
		begin := "BEGIN IMMEDIATE"
		if options.ReadOnly {
			begin = "BEGIN; PRAGMA query_only = on"
		}
		if _, err := c.ExecContext(ctx, begin, nil); err != nil {
			return nil, err
		}
	}
	c.inTx, c.readOnly = true, options.ReadOnly
	return c, nil
}

func (c *driverConn) Commit() error {
	if c.conn.GetAutocommit() {
		return errors.Join(ErrRolledBack, c.Rollback())
	}
	if c.lent {
		return c.Rollback()
	}
	return errors.Join(c.conn.Exec("COMMIT"), c.Rollback())
}

func (c *driverConn) Rollback() (err error) {
	if !c.lent && !c.conn.GetAutocommit() {
		err = c.conn.Exec("ROLLBACK")
	}
	if c.readOnly {
		err = errors.Join(err, c.conn.Exec("PRAGMA query_only = off"))
	}
	c.inTx, c.readOnly = false, false
	return err
}

// next borrows the first statement of query and binds its parameters: a named one by its name, and
// any other by its position, after the used positions of earlier statements.
func (c *driverConn) next(query string, args []driver.NamedValue, used int) (*statement, error) {
	if c.inTx && c.conn.GetAutocommit() {
		return nil, ErrRolledBack
	}
	stmt, err := c.conn.borrow(query)
	if stmt == nil {
		return nil, err
	}
	named := slices.ContainsFunc(args, func(arg driver.NamedValue) bool { return arg.Name != "" })
	for index := 1; index <= stmt.BindCount() && err == nil; index++ {
		at := used + index - 1
		if name := stmt.BindName(index); name != "" {
			if number, notNumber := strconv.Atoi(name[1:]); notNumber == nil {
				at = number - 1
			} else if named {
				at = slices.IndexFunc(args, func(arg driver.NamedValue) bool { return arg.Name == name[1:] })
			}
		}
		if at < 0 || at >= len(args) {
			err = fmt.Errorf("no argument was given for parameter %d of the statement", index)
		} else {
			err = stmt.bind(index, new(ValueOf(args[at].Value)))
		}
	}
	if err == nil && used+stmt.BindCount() < len(args) && !named && blank(stmt.tail) && !strings.ContainsAny(query, "$") {
		err = fmt.Errorf("the statement takes %d arguments, but %d were given", used+stmt.BindCount(), len(args))
	}
	if err != nil {
		return nil, errors.Join(err, stmt.giveBack())
	}
	return stmt, nil
}

func blank(query string) bool { return strings.Trim(query, " \t\r\n;") == "" }

// explain puts the context's error beside the interrupt or lock timeout that it caused.
func explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}

func (c *driverConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	defer c.conn.Watch(ctx)()
	for used := 0; !blank(query); {
		stmt, err := c.next(query, args, used)
		if err != nil {
			return nil, explain(ctx, err)
		} else if stmt == nil {
			break
		}
		query, used, err = stmt.tail, used+stmt.BindCount(), stmt.Exec()
		_ = stmt.ClearBindings()
		_ = stmt.giveBack() // Exec has reported its error.
		if err != nil {
			return nil, explain(ctx, err)
		}
	}
	return result{c.conn.LastInsertRowID(), c.conn.Changes()}, nil
}

type result struct{ lastID, changed int64 }

func (r result) LastInsertId() (int64, error) { return r.lastID, nil }
func (r result) RowsAffected() (int64, error) { return r.changed, nil }

func (c *driverConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	defer c.conn.Watch(ctx)()
	stmt, err := c.next(query, args, 0)
	if err != nil {
		return nil, explain(ctx, err)
	} else if stmt == nil {
		return nil, errors.New("the query is empty")
	}
	if !blank(stmt.tail) {
		if second, _, err := c.conn.Prepare(stmt.tail); second != nil || err != nil {
			return nil, errors.Join(errors.New("a query takes one statement; run several with Exec"), second.Close(), stmt.giveBack())
		}
	}
	// The first step comes now: it prepares the statement again if its columns have changed.
	r := &rows{ctx: ctx, conn: c.conn, stmt: stmt, ahead: true, hasRow: stmt.Step()}
	if err := stmt.Err(); err != nil {
		_ = r.Close() // It would repeat err.
		return nil, explain(ctx, err)
	}
	return r, nil
}

type rows struct {
	ctx           context.Context
	conn          *Conn
	stmt          *statement
	ahead, hasRow bool
	isTime        []bool
}

func (r *rows) Columns() []string {
	names := make([]string, r.stmt.ColumnCount())
	for i := range names {
		names[i] = r.stmt.ColumnName(i)
	}
	return names
}

func (r *rows) ColumnTypeDatabaseTypeName(column int) string {
	return strings.ToUpper(r.stmt.ColumnDeclType(column))
}

func (r *rows) Close() error { return errors.Join(r.stmt.ClearBindings(), r.stmt.giveBack()) }

func (r *rows) Next(values []driver.Value) error {
	if r.ahead {
		r.ahead = false
		for i := range values {
			r.isTime = append(r.isTime, slices.Contains([]string{"DATE", "TIME", "DATETIME", "TIMESTAMP"}, r.ColumnTypeDatabaseTypeName(i)))
		}
	} else {
		defer r.conn.Watch(r.ctx)()
		r.hasRow = r.hasRow && r.stmt.Step()
	}
	if err := r.stmt.Err(); err != nil {
		return explain(r.ctx, err)
	} else if !r.hasRow {
		return io.EOF
	}
	for i := range values {
		values[i] = r.value(i)
	}
	return nil
}

func (r *rows) value(column int) (value driver.Value) {
	switch r.stmt.ColumnType(column) {
	case sqlite3.INTEGER:
		value = r.stmt.ColumnInt64(column)
	case sqlite3.FLOAT:
		value = r.stmt.ColumnFloat(column)
	case sqlite3.TEXT:
		value = r.stmt.ColumnText(column)
	case sqlite3.BLOB:
		return r.stmt.ColumnBlob(column, []byte{})
	default:
		return nil
	}
	if r.isTime[column] {
		var moment time.Time
		if sqlite3.TimeFormatAuto.Scanner(&moment).Scan(value) == nil {
			return moment
		}
	}
	return value
}

// Prepare only checks the query: the connection's cache keeps the prepared form.
func (c *driverConn) Prepare(query string) (driver.Stmt, error) {
	stmt, err := c.conn.borrow(query)
	if stmt != nil {
		err = stmt.giveBack()
	}
	if err != nil {
		return nil, err
	}
	return prepared{c, query}, nil
}

type prepared struct {
	conn  *driverConn
	query string
}

func (prepared) Close() error                               { return nil }
func (prepared) NumInput() int                              { return -1 }
func (prepared) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (prepared) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }

func (p prepared) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return p.conn.ExecContext(ctx, p.query, args)
}

func (p prepared) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return p.conn.QueryContext(ctx, p.query, args)
}
