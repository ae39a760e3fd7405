package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

const maxOrderBytes = 4 << 10

var errTaken = errors.New("another order has that ID; give this one its own")

// desk takes orders over HTTP. An order, its job and its notices are stored together or not at all.
type desk struct {
	db        *sql.DB
	queue     *queue.Queue
	notices   *notices
	telemetry work.Telemetry
}

func newDesk(store *sqlitestore.Store, q *queue.Queue, notices *notices, telemetry work.Telemetry) (*desk, error) {
	return &desk{store.DB(), q, notices, telemetry}, createOrders(store.DB())
}

// createOrders makes the table, or adds the customer to one from an earlier release.
func createOrders(db *sql.DB) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	_, err = tx.Exec(`CREATE TABLE IF NOT EXISTS orders
		(id TEXT PRIMARY KEY, product TEXT NOT NULL, quantity INTEGER NOT NULL, job TEXT NOT NULL)`)
	var current bool
	if err == nil {
		err = tx.QueryRow(`SELECT count(*) FROM pragma_table_info('orders') WHERE name = 'customer'`).Scan(&current)
	}
	if err == nil && !current {
		_, err = tx.Exec(`ALTER TABLE orders ADD customer TEXT NOT NULL DEFAULT ''`)
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

func (d *desk) routes() func(*http.ServeMux) {
	return func(mux *http.ServeMux) { mux.Handle("POST /orders", d) }
}

func (d *desk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := func(status int, name, value string) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(map[string]string{name: value})
	}
	var order Order
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxOrderBytes))
	if err == nil {
		err = json.Unmarshal(body, &order)
	}
	if err == nil {
		err = order.check()
	}
	if err != nil {
		answer(http.StatusBadRequest, "error",
			err.Error()+`; send up to 4 KiB, like {"Id": "17", "Product": "tea", "Quantity": 2}`)
		return
	}
	switch job, err := d.place(r.Context(), order); {
	case err == nil:
		answer(http.StatusAccepted, "job", job)
	case errors.Is(err, errTaken):
		answer(http.StatusConflict, "error", err.Error())
	default:
		d.telemetry.Log().ErrorContext(r.Context(), "an order could not be placed", d.telemetry.ErrorAttr(err))
		answer(http.StatusServiceUnavailable, "error", "the order could not be placed; it is safe to send it again")
	}
}

// place returns the id of the order's job. The same order, sent again, gets the same job.
func (d *desk) place(ctx context.Context, order Order) (job string, _ error) {
	tx, err := d.db.BeginTx(ctx, nil)
	if err != nil {
		return "", err
	}
	defer tx.Rollback()
	spec := shipOrder.Job(order)
	err = tx.QueryRowContext(ctx, `INSERT INTO orders VALUES (?, ?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET job = job
		WHERE product = excluded.product AND quantity = excluded.quantity AND customer = excluded.customer RETURNING job`,
		order.ID, order.Product, order.Quantity, spec.ID().String(), order.Customer).Scan(&job)
	if errors.Is(err, sql.ErrNoRows) {
		return "", errTaken
	} else if err != nil || job != spec.ID().String() {
		return job, err
	}
	if _, err := d.queue.EnqueueTx(ctx, tx, spec); err != nil {
		return "", err
	}
	if err := d.notices.announce(ctx, tx, order); err != nil {
		return "", err
	}
	return job, tx.Commit()
}
