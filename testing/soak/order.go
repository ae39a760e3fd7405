//go:build linux

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// turn is the payload of an ordered job. A key belongs to one producer, so its jobs' numbers rise.
type turn struct{ Key, N int64 }

const (
	ordered       = queue.Kind[turn]("ordered")
	keysPerSeries = 8
)

// series makes a producer's ordered jobs. Its value is the number of the first job that it can make.
// A producer starts a new one after a failed Enqueue, whose jobs may yet be stored after later ones.
type series int64

func (s series) job(n int64, planted bug, random *rand.Rand) queue.Spec {
	key := int64(s)*keysPerSeries + random.Int64N(keysPerSeries)
	option := queue.Ordered
	if planted == "order" {
		option = queue.LimitKey
	}
	return ordered.Job(turn{key, n}, option("turns", strconv.FormatInt(key, 10)), queue.Priority(random.IntN(3)))
}

// takeTurn keeps the latest job of each key in soak_turn, and notes in soak_late a job that finds a later one there.
// Both commit with the job's success, so no kill can hide an overtaking or invent one.
func takeTurn(ctx context.Context, t turn) error {
	if t.N%5 == 0 && work.Attempt(ctx) == 1 {
		return errors.New("a first attempt fails")
	}
	return queue.Complete(ctx, func(tx *sql.Tx) error {
		return execAll(ctx, tx,
			fmt.Sprintf(`INSERT INTO soak_late (n) SELECT %[2]d FROM soak_turn WHERE k = %[1]d AND n > %[2]d`, t.Key, t.N),
			fmt.Sprintf(`DELETE FROM soak_turn WHERE k = %d`, t.Key),
			fmt.Sprintf(`INSERT INTO soak_turn (k, n) VALUES (%d, %d)`, t.Key, t.N),
			fmt.Sprintf(`INSERT INTO soak_effect (n) VALUES (%d)`, t.N))
	})
}

type executor interface {
	ExecContext(ctx context.Context, statement string, args ...any) (sql.Result, error)
}

func execAll(ctx context.Context, db executor, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) createTurns(ctx context.Context) error {
	return execAll(ctx, d.store.DB(),
		`CREATE TABLE soak_turn (k bigint NOT NULL, n bigint NOT NULL)`,
		`CREATE INDEX soak_turn_k ON soak_turn (k)`,
		`CREATE TABLE soak_late (n bigint NOT NULL)`)
}

// checkOrder runs once all is quiet.
func (d *driver) checkOrder(ctx context.Context) error {
	var keys, latest int
	var late sql.NullInt64
	const query = `SELECT count(DISTINCT k), count(*), (SELECT min(n) FROM soak_late) FROM soak_turn`
	if err := d.store.DB().QueryRowContext(ctx, query).Scan(&keys, &latest, &late); err != nil {
		return err
	}
	const promise = "the jobs of a key ran out of order"
	d.ledger.locked(func() {
		switch {
		case late.Valid:
			d.ledger.broken(promise, late.Int64)
		case latest > keys:
			d.ledger.broken(promise, "two of them committed at the same time")
		case keys == 0:
			d.ledger.broken("no ordered job ran", "soak_turn is empty")
		}
	})
	return nil
}
