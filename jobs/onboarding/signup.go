package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

const signUp = queue.Kind[User]("sign-up")

// User is who signs up.
type User struct{ Email string }

// Plan is what a user chooses when confirming.
type Plan struct{ Name string }

// Payment is a charge that has been made.
type Payment struct {
	ID    string
	Cents int
}

func (p Plan) cents() int { return map[string]int{"basic": 500, "pro": 2000}[p.Name] }

// services are the outside world. Each call has a key, by which the service knows a repeat.
type services interface {
	Mail(ctx context.Context, key, to, text string) error
	Charge(ctx context.Context, key, email string, cents int) (Payment, error)
	Refund(ctx context.Context, key string, payment Payment) error
}

type signUps struct {
	Options
	outside services
}

func newSignUps(options Options, store *sqlitestore.Store, outside services) (*signUps, error) {
	_, err := store.DB().Exec(
		`CREATE TABLE IF NOT EXISTS account (email TEXT PRIMARY KEY, plan TEXT NOT NULL, payment TEXT NOT NULL)`)
	return &signUps{options, outside}, err
}

func (s *signUps) onboard(ctx context.Context, user User) error {
	job, _ := queue.Current(ctx)
	err := flow.Do(ctx, "mail", func(ctx context.Context) error {
		return s.outside.Mail(ctx, flow.Key(ctx), user.Email, "confirm at /signups/"+job.ID.String()+"/confirm")
	})
	if err != nil {
		return err
	}
	plan, err := flow.Wait[Plan](ctx, "confirmed", 48*time.Hour)
	if errors.Is(err, flow.ErrTimeout) {
		return queue.SetResult(ctx, "lapsed")
	} else if err != nil {
		return err
	}
	payment, err := flow.Step(ctx, "charge", func(ctx context.Context) (Payment, error) {
		return s.outside.Charge(ctx, flow.Key(ctx), user.Email, plan.cents())
	})
	if err != nil {
		return err
	}
	flow.Undo(ctx, "refund", func(ctx context.Context) error { return s.outside.Refund(ctx, flow.Key(ctx), payment) })

	if err := flow.Sleep(ctx, "cooling off", s.CoolingOff); err != nil {
		return err
	}
	return queue.Complete(ctx, func(tx *sql.Tx) error { return s.activate(ctx, tx, user, plan, payment) })
}

// activate runs in the transaction that ends the job, so no cancellation can refund an account that is active.
func (s *signUps) activate(ctx context.Context, tx *sql.Tx, user User, plan Plan, payment Payment) error {
	var accounts, same int
	err := tx.QueryRowContext(ctx, `SELECT count(*), count(*) FILTER (WHERE email = ?) FROM account`, user.Email).Scan(
		&accounts, &same)
	switch {
	case err != nil:
		return err
	case same > 0:
		return work.Permanent(errors.New("that address has an account already"))
	case accounts >= s.Seats:
		return work.Permanent(errors.New("no seat is free; raise -Seats and retry the job"))
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO account VALUES (?, ?, ?)`, user.Email, plan.Name, payment.ID)
	return errors.Join(err, queue.SetResult(ctx, "active"))
}
