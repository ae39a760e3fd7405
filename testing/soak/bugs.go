//go:build linux

package main

import (
	"bytes"
	"context"
	"database/sql"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
	rows "github.com/jobmill/jobmill/modules/queue/driver"
)

// bug names a fault that a test plants, to show that the ledger catches each kind. Most are planted in the store.
// The producer plants "unique" and "early", which no store could cause, and "order".
type bug string

func (b bug) newQueue(store queue.Store, cfg queue.Config) (*queue.Queue, error) {
	sound, err := queue.New(store, cfg)
	if err != nil || b == "" {
		return sound, err
	}
	return queue.New(&buggyStore{Store: store, bug: b, sound: sound}, cfg)
}

type buggyStore struct {
	queue.Store
	bug   bug
	sound *queue.Queue
}

func (s *buggyStore) Write(ctx context.Context, prefix string, change *rows.Change) (*rows.Written, error) {
	spoiled := *change
	spoiled.Inserts, spoiled.Joining = slices.Clone(change.Inserts), slices.Clone(change.Joining)
	spoiled.Records = slices.Clone(change.Records)
	for i, job := range spoiled.Inserts {
		switch copied := *job; {
		case s.bug == "lose" && job.Kind == string(limited):
			copied.Payload = []byte("1")
			spoiled.Inserts[i] = &copied
		case s.bug == "tick" && job.Kind == string(tick):
			copied.Meta = []byte(`{"recurring":"tick","tick":"2000-01-01T00:00:00Z"}`)
			spoiled.Inserts[i] = &copied
		case s.bug == "strand" && job.Kind == string(limited):
			spoiled.Joining = slices.DeleteFunc(spoiled.Joining, func(place rows.Place) bool { return place.Job == job.ID })
		}
	}
	for i, record := range spoiled.Records {
		if s.bug == "limit" && record.Type == "setting" {
			spoiled.Records[i].Data = bytes.Replace(record.Data, []byte(`"concurrency":`), []byte(`"concurrency":10`), 1)
		}
	}
	written, err := s.Store.Write(ctx, prefix, &spoiled)
	if s.bug == "outcome" && err == nil && len(change.Updates) > 1 && change.Version%2 == 0 {
		_ = s.sound.Retry(ctx, change.Updates[0].ID)
	}
	return written, err
}

func (s *buggyStore) Transact(ctx context.Context, body func(*sql.Tx, rows.Tables) error) error {
	return s.Store.Transact(ctx, func(tx *sql.Tx, tables rows.Tables) error {
		err := body(tx, tables)
		if s.bug == "effect" && err == nil {
			_, err = tx.Exec(`INSERT INTO soak_effect SELECT n FROM soak_effect WHERE n > 0 LIMIT 1`)
		}
		return err
	})
}
