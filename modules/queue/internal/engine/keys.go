package engine

import (
	"context"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// keyedClasses asks for every lane that has Ready jobs of one limit key.
func keyedClasses() []driver.ClassQuery {
	return []driver.ClassQuery{
		{Class: rules.ClassKeyed, Limit: everything},
		{Class: rules.ClassSuspect, Limit: everything},
		{Class: rules.ClassBehind, Limit: everything},
	}
}

// Backlog is the jobs of one limit key that are ready or running.
type Backlog struct {
	Ready, Running int
	OldestAge      time.Duration
}

// Backlogs returns the backlog of each limit key that has one. It reads no jobs.
func (e *Engine) Backlogs(ctx context.Context, reader driver.Reader) (map[string]Backlog, error) {
	rows, err := e.Read(ctx, reader, &driver.Query{Workers: true, Classes: keyedClasses()})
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
