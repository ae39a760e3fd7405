//go:build linux

package main

import (
	"bytes"
	"context"
	"database/sql"
	"regexp"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
	rows "github.com/jobmill/jobmill/modules/queue/driver"
)

// buggyFlowStore has the bugs that are planted under flows.
type buggyFlowStore struct {
	queue.Store
	bug bug
}

// withFlowBug returns the store itself unless the bug is about flows, so that it keeps its optional methods.
func withFlowBug(store queue.Store, planted bug) queue.Store {
	if slices.Contains([]bug{"step", "signal", "transaction", "undo"}, planted) {
		return &buggyFlowStore{Store: store, bug: planted}
	}
	return store
}

func (s *buggyFlowStore) Write(ctx context.Context, prefix string, change *rows.Change) (*rows.Written, error) {
	return buggyTables{s.Store, s.bug}.Write(ctx, prefix, change)
}

func (s *buggyFlowStore) Transact(ctx context.Context, body func(*sql.Tx, rows.Tables) error) error {
	return s.Store.Transact(ctx, func(tx *sql.Tx, tables rows.Tables) error { return body(tx, buggyTables{tables, s.bug}) })
}

type buggyTables struct {
	rows.Tables
	bug bug
}

var stepOrder = regexp.MustCompile(`^{"b":\d+`)

func (t buggyTables) Write(ctx context.Context, prefix string, change *rows.Change) (*rows.Written, error) {
	spoiled := *change
	spoiled.Records = nil
	for _, record := range change.Records {
		switch is := func(part string) bool { return strings.HasSuffix(record.Name, part) }; {
		case t.bug == "step" && is("/step/first"), t.bug == "transaction" && is("/step/write"):
			continue
		case t.bug == "signal" && is("/mailbox"):
			record.Data = bytes.ReplaceAll(record.Data, []byte(`"go"`), []byte(`"gone"`))
		case t.bug == "undo" && is("/step/undo 2"):
			record.Data = stepOrder.ReplaceAll(record.Data, []byte(`{"b":1`))
		}
		spoiled.Records = append(spoiled.Records, record)
	}
	return t.Tables.Write(ctx, prefix, &spoiled)
}
