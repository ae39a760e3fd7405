package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// Limit bounds the jobs of one [Scope] across all nodes. A zero field sets no bound.
type Limit struct {
	Concurrency int           `json:"concurrency,omitempty"` // The most jobs that run at once.
	Rate        int           `json:"rate,omitempty"`        // The most attempts that start within any span of Per.
	Per         time.Duration `json:"per_ns,omitempty"`      // From 1 ms to 31 days.
}

func (l Limit) String() string {
	var parts []string
	if l.Concurrency > 0 {
		parts = append(parts, fmt.Sprintf("%d at once", l.Concurrency))
	}
	if l.Rate > 0 {
		parts = append(parts, fmt.Sprintf("%d per %v", l.Rate, l.Per))
	}
	return cmp.Or(strings.Join(parts, ", "), "no limit")
}

func (l Limit) validate() error {
	err := errors.Join(checkRange("Concurrency", l.Concurrency, 0, math.MaxInt32), checkRange("Rate", l.Rate, 0, math.MaxInt32))
	if l.Rate != 0 {
		return cmp.Or(err, checkRange("Per", l.Per, time.Millisecond, 31*24*time.Hour))
	} else if l.Per != 0 {
		return errors.New("a limit with Per needs a Rate; set both or neither")
	}
	return err
}

// Scope is the jobs that a [Limit] applies to. Set Queue, or Kind, or Group with or without Key.
type Scope struct {
	Queue string `json:"queue,omitempty"`
	Kind  string `json:"kind,omitempty"`
	Group string `json:"group,omitempty"` // Each key of this [LimitKey] group, by itself.
	Key   string `json:"key,omitempty"`   // With Group: this key alone, in place of the group's limit.
}

func (s Scope) String() string {
	switch {
	case s.Queue != "":
		return "queue " + s.Queue
	case s.Kind != "":
		return "kind " + s.Kind
	case s.Key != "":
		return s.Group + " " + s.Key
	}
	return "each " + s.Group
}

func (s Scope) setting() (Setting, error) {
	switch s {
	case Scope{}:
	case Scope{Queue: s.Queue}:
		return Setting{Type: SettingQueueLimit, Name: s.Queue}, checkQueueName(s.Queue)
	case Scope{Kind: s.Kind}:
		return Setting{Type: SettingKindLimit, Name: s.Kind}, checkKindName(s.Kind)
	case Scope{Group: s.Group}:
		return Setting{Type: SettingGroupLimit, Name: s.Group}, checkGroupName(s.Group)
	case Scope{Group: s.Group, Key: s.Key}:
		return Setting{Type: SettingKeyLimit, Name: s.Group + ":" + s.Key}, cmp.Or(checkGroupName(s.Group), checkKey("a limit key", s.Key))
	}
	return Setting{}, errors.New("a Scope needs exactly one of Queue, Kind and Group")
}

func checkGroupName(name string) error { return checkName("limit group", name, "_-.") }

// LimitKey counts the job against the limit of one key in a group, such as ("tenant", "acme"),
// whatever its kind and queue. A key has up to 400 bytes. See [Queue.SetLimit].
func LimitKey(group, key string) Option {
	return func(s *Spec) {
		s.job.LimitKey = group + ":" + key
		s.fail(cmp.Or(checkGroupName(group), checkKey("a limit key", key)))
	}
}

// SetLimit stores a limit, or removes it if limit is zero. It holds for every claim from now on.
// A job that waits on a limit holds no slot, loses no attempt and blocks no other scope.
func (q *Queue) SetLimit(ctx context.Context, scope Scope, limit Limit) error {
	setting, err := scope.setting()
	setting.Limit = limit
	return q.configure(ctx, "set a limit", setting, cmp.Or(err, limit.validate()))
}

// Pause stops every node from starting the jobs of a queue. Running jobs go on, and so does Enqueue.
func (q *Queue) Pause(ctx context.Context, queue string) error {
	return q.configure(ctx, "pause", Setting{Type: SettingPause, Name: queue, Limit: Limit{Concurrency: 1}}, checkQueueName(queue))
}

// Resume undoes [Queue.Pause].
func (q *Queue) Resume(ctx context.Context, queue string) error {
	return q.configure(ctx, "resume", Setting{Type: SettingPause, Name: queue}, checkQueueName(queue))
}

// Forever is the retention of jobs that are never purged.
const Forever = 100 * 365 * 24 * time.Hour

// Retention is how long the jobs in each finished state are kept.
type Retention map[State]time.Duration

// RetentionOf returns the retention that a store's settings give: by default 7 days, and [Forever] for Failed.
func RetentionOf(settings []Setting) Retention {
	const week = 7 * 24 * time.Hour
	retention := Retention{Succeeded: week, Failed: Forever, Cancelled: week, Expired: week}
	for _, setting := range settings {
		if state, err := ParseState(setting.Name); setting.Type == SettingRetention && err == nil {
			retention[state] = setting.Per
		}
	}
	return retention
}

// SetRetention sets how long jobs are kept after they end in the given state: from 1 s to [Forever].
// Zero restores the default. Workers do the purging.
func (q *Queue) SetRetention(ctx context.Context, state State, keep time.Duration) error {
	err := checkRange("the retention", cmp.Or(keep, Forever), time.Second, Forever)
	if !state.Finished() || state > Expired {
		err = fmt.Errorf("%v jobs are never purged; name a finished state", state)
	}
	return q.configure(ctx, "set a retention", Setting{Type: SettingRetention, Name: state.String(), Limit: Limit{Per: keep}}, err)
}

func (q *Queue) configure(ctx context.Context, what string, setting Setting, invalid error) error {
	if invalid != nil {
		return fmt.Errorf("queue: %s: %w", what, invalid)
	}
	defer q.wakeChores()
	_, err := change(ctx, q, what, func(ctx context.Context, prefix string) (struct{}, error) {
		return struct{}{}, q.store.Configure(ctx, prefix, setting)
	})
	return err
}

// Settings are the runtime settings in force.
type Settings struct {
	Paused    []string      `json:"paused"`
	Limits    []ScopedLimit `json:"limits"`
	Retention Retention     `json:"retention_ns"`
}

// ScopedLimit is a limit with what it applies to.
type ScopedLimit struct {
	Scope Scope `json:"scope"`
	Limit Limit `json:"limit"`
}

// Settings returns the paused queues, the limits and the retention.
func (q *Queue) Settings(ctx context.Context) (*Settings, error) {
	rows, err := read(ctx, q, "read the settings", q.store.Settings)
	if err != nil {
		return nil, err
	}
	settings := &Settings{Paused: []string{}, Limits: []ScopedLimit{}, Retention: RetentionOf(rows)}
	for _, row := range rows {
		var scope Scope
		switch row.Type {
		case SettingPause:
			settings.Paused = append(settings.Paused, row.Name)
		case SettingQueueLimit:
			scope.Queue = row.Name
		case SettingKindLimit:
			scope.Kind = row.Name
		case SettingGroupLimit, SettingKeyLimit:
			scope.Group, scope.Key, _ = strings.Cut(row.Name, ":")
		}
		if scope != (Scope{}) {
			settings.Limits = append(settings.Limits, ScopedLimit{scope, row.Limit})
		}
	}
	return settings, nil
}
