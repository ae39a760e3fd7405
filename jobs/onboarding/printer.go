package main

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/jobmill/jobmill/modules/host"
)

// printer stands in for a mail service and a payment provider. Like those, it does a thing once for each key.
type printer struct {
	out io.Writer

	mu   sync.Mutex
	done map[string]bool
}

func newPrinter(streams host.Streams) services {
	return &printer{out: streams.Stdout, done: map[string]bool{}}
}

func (p *printer) once(key, format string, args ...any) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done[key] {
		return nil
	}
	_, err := fmt.Fprintf(p.out, format+"\n", args...)
	p.done[key] = err == nil
	return err
}

func (p *printer) Mail(_ context.Context, key, to, text string) error {
	return p.once(key, "mailed %q: %s", to, text)
}

func (p *printer) Charge(_ context.Context, key, email string, cents int) (Payment, error) {
	return Payment{ID: key, Cents: cents}, p.once(key, "charged %q %d cents", email, cents)
}

func (p *printer) Refund(_ context.Context, key string, payment Payment) error {
	return p.once(key, "refunded %d cents", payment.Cents)
}
