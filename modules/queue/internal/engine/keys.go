package engine

import (
	"context"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// keyedClasses asks for every lane that has Ready jobs of a limit key. An empty key stands for all.
func keyedClasses(limitKey string) []driver.ClassQuery {
	return []driver.ClassQuery{
		{Class: rules.ClassKeyed, Key: limitKey, Limit: everything},
		{Class: rules.ClassSuspect, Key: limitKey, Limit: everything},
		{Class: rules.ClassBehind, Key: limitKey, Limit: everything},
	}
}

// Backlog is the jobs of one limit key that are ready or running.
type Backlog struct {
	Ready, Running int
	OldestAge      time.Duration
}

// Backlogs returns the backlog of each limit key that has one. It reads no jobs.
func (e *Engine) Backlogs(ctx context.Context, reader driver.Reader) (map[string]Backlog, error) {
	rows, err := e.Read(ctx, reader, &driver.Query{Workers: true, Classes: keyedClasses("")})
	if err != nil {
		return nil, err
	}
	backlogs := map[string]Backlog{}
	for _, lane := range slices.Concat(rows.Classes...) {
		backlog := backlogs[lane.Key]
		backlog.Ready += lane.Jobs
		backlog.OldestAge = max(backlog.OldestAge, rows.Now.Sub(lane.Head.At))
		backlogs[lane.Key] = backlog
	}
	for _, holds := range rules.HoldsOf(rows.Workers) {
		backlog := backlogs[holds[0].Key]
		backlog.Running++
		backlogs[holds[0].Key] = backlog
	}
	delete(backlogs, "")
	return backlogs, nil
}

// MayHaveStuckKeys reports whether any key can be behind a failed job or an open breaker. It reads no keys.
func (e *Engine) MayHaveStuckKeys(ctx context.Context) (bool, error) {
	settings, err := e.Settings(ctx)
	if err != nil {
		return false, err
	}
	failed := driver.TallyQuery{Measure: rules.MeasureKeyed, From: int64(driver.Failed), To: int64(driver.Failed)}
	rows, err := e.Read(ctx, e.Store, &driver.Query{Tallies: []driver.TallyQuery{failed}})
	if err != nil {
		return false, err
	}
	return settings.HasBreakers() || slices.ContainsFunc(rows.Tallies[0], func(tally driver.Tally) bool { return tally.Amount > 0 }), nil
}

// WhyHeld is [rules.Unit.WhyHeld] under the settings in force.
func (e *Engine) WhyHeld(ctx context.Context, job *driver.Job) (reason string, behind driver.ID, _ error) {
	settings, err := e.Settings(ctx)
	if err != nil {
		return "", behind, err
	}
	err = e.Update(ctx, func(u *rules.Unit) error {
		reason, behind = u.WhyHeld(job, settings)
		return nil
	})
	return reason, behind, err
}
