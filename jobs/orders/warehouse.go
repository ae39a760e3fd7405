package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/work"
)

// Order is the item of every trigger, and the JSON of a message or an event.
type Order struct {
	ID       string
	Customer string // It may be empty. The notices of one customer keep their order.
	Product  string
	Quantity int
}

func (o Order) check() error {
	if o.ID == "" || o.Product == "" || o.Quantity < 1 {
		return errors.New("an order needs an ID, a Product and a Quantity of at least 1")
	}
	if len(o.Customer) > 128 || strings.ContainsRune(o.Customer, 0) {
		return errors.New("a Customer has up to 128 bytes, and no NUL")
	}
	return nil
}

// warehouse ships an order by printing it.
type warehouse struct {
	mu  sync.Mutex
	out io.Writer
}

func newWarehouse(streams host.Streams) *warehouse { return &warehouse{out: streams.Stdout} }

// ship is the one handler. It does not know which trigger called it.
func (w *warehouse) ship(_ context.Context, order Order) error {
	if err := order.check(); err != nil {
		return work.Permanent(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := fmt.Fprintf(w.out, "shipped %q: %d of %q\n", order.ID, order.Quantity, order.Product)
	return err
}

func (w *warehouse) handler() work.Handler[Order] { return w.ship }

// standingOrders makes an order of each tick.
func (w *warehouse) standingOrders() work.Handler[time.Time] {
	return func(ctx context.Context, tick time.Time) error {
		return w.ship(ctx, Order{ID: "cron-" + tick.Format(time.TimeOnly), Product: "milk", Quantity: 1})
	}
}
