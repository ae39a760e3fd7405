// Package storetest is the conformance suite for a [queue.Store]. It checks the store's contract call
// by call, and then runs real queues and workers on it through the ways that job systems fail.
package storetest

import (
	"database/sql"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobmill/jobmill/modules/queue"
)

// Harness connects the suite to a store.
type Harness struct {
	// AtOnce is how many tests run side by side. Zero means one. In real time, most of a test is waiting.
	AtOnce int
	// NewDatabase returns an empty database, and arranges its removal with t.Cleanup.
	NewDatabase func(t *testing.T) Database
	// Second is the real time that stands for one second in the suite's scenarios. Zero runs each
	// test on the fake clock of testing/synctest, which suits a store that uses the process's clock.
	Second time.Duration
}

// Database is one test's database.
type Database struct {
	// Open returns another Store on the database, as another process would get, and closes it at cleanup.
	Open func() queue.Store
	// DB is the application's pool on the database, and Table an empty table in it with one integer column, n.
	DB    *sql.DB
	Table string
	// BlockWrites makes every write of a store wait until the returned function is called.
	BlockWrites func() (unblock func())
	// ShiftClock sets the database's clock off from the process's. If nil, the tests
	// that need it are skipped.
	ShiftClock func(offset time.Duration)
}

type testCase struct {
	name string
	run  func(*fixture)
}

// Run runs the whole suite, each test on a database of its own.
func Run(t *testing.T, h Harness) {
	var tests errgroup.Group
	tests.SetLimit(max(h.AtOnce, 1))
	for _, group := range []struct {
		name  string
		cases []testCase
	}{
		{"Tables", tableCases()},
		{"Claim", claimCases()},
		{"Complete", completeCases()},
		{"Queue", queueCases()},
		{"Crash", crashCases()},
		{"Scenario", scenarioCases()},
		{"Unique", uniqueCases()},
		{"Workflow", workflowCases()},
		{"Limit", limitCases()},
		{"Order", orderCases()},
		{"Closure", closureCases()},
		{"Handler", handlerCases()},
		{"Recurring", recurringCases()},
		{"Control", controlCases()},
		{"Running", runningCases()},
		{"Retention", retentionCases()},
		{"Inspection", inspectionCases()},
		{"Operation", operationCases()},
		{"Load", loadCases()},
		{"Clock", clockCases()},
		{"Model", modelCases()},
	} {
		for _, c := range group.cases {
			tests.Go(func() error {
				t.Run(group.name+"/"+c.name, func(t *testing.T) { c.runOn(t, h) })
				return nil
			})
		}
	}
	_ = tests.Wait()
}

func (c testCase) runOn(t *testing.T, h Harness) {
	run := func(t *testing.T) { c.run(newFixture(t, h)) }
	if h.Second == 0 {
		synctest.Test(t, run)
	} else {
		run(t)
	}
}
