package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// mostNoted is how many obstacles, or jobs, the note after a change names.
const mostNoted = 5

// noteHolds says what still holds back the jobs of a scope, so that a change which frees none cannot pass for one that does.
// The change has been made by then, so a failure to find out is only a note too.
func (a *app) noteHolds(ctx context.Context, q *queue.Queue, scope queue.Scope) {
	obstacles, err := operate.WhatHoldsBack(ctx, q, scope)
	for i, obstacle := range obstacles {
		obstacles[i].Text = fmt.Sprintf("%v: %s", obstacle.Scope, obstacle.Text)
	}
	a.noteObstacles(ctx, q, "Jobs are still held back:", obstacles, err)
}

// noteIfStuck is noteHolds for one job that a change should have let start.
func (a *app) noteIfStuck(ctx context.Context, q *queue.Queue, id queue.ID) {
	_, obstacles, err := readJob(ctx, q, id.String())
	// The lack of a worker, and a wait that the job has chosen itself, are no holds.
	obstacles = slices.DeleteFunc(obstacles, func(o operate.Obstacle) bool { return o.Scope == queue.Scope{} && o.Job.IsZero() })
	a.noteObstacles(ctx, q, fmt.Sprintf("Job %v is still held back:", id), obstacles, err)
}

func (a *app) noteObstacles(ctx context.Context, q *queue.Queue, heading string, obstacles []operate.Obstacle, err error) {
	var lines []string
	if err == nil {
		lines, err = explain(ctx, q, obstacles[:min(len(obstacles), mostNoted)])
	}
	switch {
	case err != nil:
		a.notef("It is not known whether anything still holds jobs back: %v", err)
		return
	case len(lines) == 0:
		return
	}
	a.notef("%s", heading)
	for _, line := range lines {
		a.notef("  %s", a.safe(line, ""))
	}
	if more := len(obstacles) - mostNoted; more > 0 {
		a.notef(`  and %s more; see "jobmill keys list" and "jobmill kinds list"`, number(more))
	}
}

// explain returns a line for each obstacle, and below it the commands that lift it.
func explain(ctx context.Context, q *queue.Queue, obstacles []operate.Obstacle) (lines []string, _ error) {
	if len(obstacles) == 0 {
		return nil, nil
	}
	settings, err := q.Primary().Settings(ctx)
	if err != nil {
		return nil, err
	}
	for _, obstacle := range obstacles {
		lines = append(lines, obstacle.Text)
		for _, remedy := range remedies(obstacle, settings) {
			lines = append(lines, "  "+remedy)
		}
	}
	return lines, nil
}

func remedies(obstacle operate.Obstacle, settings *queue.Settings) []string {
	scope := obstacle.Scope
	switch obstacle.Cause {
	case operate.Paused:
		return resumptions(scope, settings)
	case operate.OutsideWindow:
		return []string{"to remove the window: " + commandOn(scope, "window --remove")}
	case operate.BreakerOpen:
		return []string{"to close the breaker: " + commandOn(scope, "breaker --reset")}
	case operate.FailedFirst:
		return []string{
			"to run that job again: jobmill jobs retry " + obstacle.Job.String(),
			"or to skip it: jobmill jobs cancel " + obstacle.Job.String(),
		}
	}
	return nil
}

// resumptions returns the commands that end a pause. A key may be paused by itself, with its group, or both.
func resumptions(scope queue.Scope, settings *queue.Settings) (commands []string) {
	paused := func(scope queue.Scope) bool {
		return slices.ContainsFunc(settings.Scopes, func(s queue.ScopeSettings) bool { return s.Scope == scope && s.Paused })
	}
	if scope.Key == "" || paused(scope) {
		commands = append(commands, "to resume it: "+commandOn(scope, "resume"))
	}
	if group := (queue.Scope{Group: scope.Group}); scope.Key != "" && paused(group) {
		commands = append(commands, "its whole group is still paused; to resume that: "+commandOn(group, "resume"))
	}
	return commands
}

// commandOn writes the command that applies a verb, with any flags, to a scope.
func commandOn(scope queue.Scope, verb string) string {
	s, name := keySubject(), scope.Group
	switch {
	case scope.Queue != "":
		s, name = queueSubject(), scope.Queue
	case scope.Kind != "":
		s, name = kindSubject(), scope.Kind
	case scope.Key != "":
		name += ":" + scope.Key
	}
	return fmt.Sprintf("jobmill %s %s %s", s.group, verb, redact.ShellArguments(name))
}
