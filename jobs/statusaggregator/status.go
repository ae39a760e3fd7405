package main

import (
	"slices"
	"strings"
	"time"
)

const up, degraded, down = "Up", "Degraded", "Down"

// status is status.json. It is public, so it holds nothing that people wrote about an incident.
type status struct {
	LastBuilt   time.Time
	LastUpdated time.Time `json:",omitzero"` // When the incident API was last read in full.
	Components  []component
	Events      []event // The newest first.
}

type component struct{ Name, Status string }

// event is a run of one component's incidents with no quiet spell between them.
type event struct {
	Component string
	Status    string // The worst of its incidents.
	StartTime time.Time
	EndTime   time.Time `json:",omitzero"` // Absent until the quiet spell has passed.
}

func (c config) horizon(now time.Time) time.Time {
	return now.AddDate(0, 0, -int(c.EventVisibilityPeriodDays))
}

func buildStatus(cfg config, all []incident, now time.Time) status {
	quiet := time.Duration(cfg.EventEndDelayMinutes) * time.Minute
	slices.SortFunc(all, func(a, b incident) int { return a.Created.Compare(b.Created) })
	s := status{LastBuilt: now, Events: []event{}}
	for _, name := range cfg.Components {
		current := component{name, up}
		for _, e := range groupEvents(name, all, quiet, now) {
			if !now.After(e.EndTime.Add(quiet)) {
				e.EndTime, current.Status = time.Time{}, e.Status
			}
			if e.EndTime.IsZero() || !e.EndTime.Before(cfg.horizon(now)) {
				s.Events = append(s.Events, e)
			}
		}
		s.Components = append(s.Components, current)
	}
	slices.SortStableFunc(s.Events, func(a, b event) int { return b.StartTime.Compare(a.StartTime) })
	return s
}

// groupEvents takes incidents in order of creation. An open one lasts until now.
func groupEvents(name string, sorted []incident, quiet time.Duration, now time.Time) (events []event) {
	for _, i := range sorted {
		if !strings.EqualFold(i.Component, name) {
			continue
		}
		if len(events) == 0 || i.Created.After(events[len(events)-1].EndTime.Add(quiet)) {
			events = append(events, event{name, degraded, i.Created.UTC(), i.Created.UTC()})
		}
		e, until := &events[len(events)-1], i.Mitigated
		if until.IsZero() {
			until = now
		}
		if until.After(e.EndTime) {
			e.EndTime = until.UTC()
		}
		if i.Severity == 1 {
			e.Status = down
		}
	}
	return events
}
