package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Limit bounds the jobs of one [Scope] across all nodes. A zero field sets no bound.
type Limit struct {
	Concurrency int           `json:"concurrency,omitempty"` // At most this many jobs run at once.
	Rate        int           `json:"rate,omitempty"`        // At most this many attempts start within any span of Per.
	Per         time.Duration `json:"per_ns,omitempty"`      // It may be from 1 ms to 31 days.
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
	err := errors.Join(checkRange("Concurrency", l.Concurrency, 0, math.MaxInt32),
		checkRange("Rate", l.Rate, 0, math.MaxInt32))
	if l.Rate != 0 {
		return cmp.Or(err, checkRange("Per", l.Per, time.Millisecond, longestSpan))
	} else if l.Per != 0 {
		return errors.New("a limit with Per needs a Rate; set both or neither")
	}
	return err
}

// Scope is the jobs that a [Limit] applies to. Set Queue, or Kind, or Group with or without Key.
type Scope struct {
	Queue string `json:"queue,omitempty"`
	Kind  string `json:"kind,omitempty"`
	Group string `json:"group,omitempty"` // It stands for each key of this [LimitKey] group, counted by itself.
	Key   string `json:"key,omitempty"`   // It narrows Group to one key. The bounds that a key sets override its group's.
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

func (s Scope) validate() error {
	switch s {
	case Scope{}:
	case Scope{Queue: s.Queue}:
		return checkQueueName(s.Queue)
	case Scope{Kind: s.Kind}:
		return checkKindName(s.Kind)
	case Scope{Group: s.Group}:
		return checkGroupName(s.Group)
	case Scope{Group: s.Group, Key: s.Key}:
		return cmp.Or(checkGroupName(s.Group), checkKey("a limit key", s.Key))
	}
	return errors.New("a Scope needs exactly one of Queue, Kind and Group")
}

func checkGroupName(name string) error { return checkName("limit group", name, "_-.") }

// LimitKey counts the job against the limit of one key in a group, such as ("tenant", "acme"),
// whatever its kind and queue. A key has up to 400 bytes, and a job has one key at most. See [Queue.SetLimit].
func LimitKey(group, key string) Option {
	return func(s *Spec) {
		setOnce(s, "LimitKey", &s.job.LimitKey, group+":"+key)
		s.fail(cmp.Or(checkGroupName(group), checkKey("a limit key", key)))
	}
}

// SetLimit declares a limit, or removes it if limit is zero. It holds for every claim from now on, unless an
// operator has overridden it, so a program can call it at every start.
// A job that waits on a limit holds no slot, loses no attempt and blocks no other scope.
func (q *Queue) SetLimit(ctx context.Context, scope Scope, limit Limit) error {
	invalid := cmp.Or(limit.validate(), checkSpaces(scope, limit != Limit{}))
	return q.configure(ctx, "set a limit", scope, invalid, func(s *rules.Setting) { s.Default = rules.Limit(limit) })
}

// OverrideLimit is an operator's change of a limit. It stands in for the one from [Queue.SetLimit] until
// [Queue.ResetLimit]. The zero Limit lifts that one.
func (q *Queue) OverrideLimit(ctx context.Context, scope Scope, limit Limit) error {
	invalid := cmp.Or(limit.validate(), checkSpaces(scope, limit != Limit{}))
	return q.configure(ctx, "set a limit", scope, invalid, func(s *rules.Setting) {
		s.Override = new(rules.Limit(limit))
		if limit == (Limit{}) && s.Default == (rules.Limit{}) {
			s.Override = nil
		}
	})
}

// ResetLimit undoes [Queue.OverrideLimit].
func (q *Queue) ResetLimit(ctx context.Context, scope Scope) error {
	return q.configure(ctx, "reset a limit", scope, nil, func(s *rules.Setting) { s.Override = nil })
}

// checkSpaces keeps a stray space from making a setting for a key that no job has. One can still be removed.
func checkSpaces(scope Scope, adds bool) error {
	if adds && strings.TrimSpace(scope.Key) != scope.Key {
		return fmt.Errorf("%w: the key %.120q has spaces around it; remove them", ErrInvalidName, scope.Key)
	}
	return nil
}

// Pause stops every node from starting the jobs of a queue. Running jobs go on, and so does Enqueue.
func (q *Queue) Pause(ctx context.Context, queue string) error {
	return cmp.Or(failed("pause", checkQueueName(queue)), q.PauseScope(ctx, Scope{Queue: queue}))
}

// Resume undoes [Queue.Pause].
func (q *Queue) Resume(ctx context.Context, queue string) error {
	return cmp.Or(failed("resume", checkQueueName(queue)), q.ResumeScope(ctx, Scope{Queue: queue}))
}

// PauseScope is [Queue.Pause] for a queue, a kind, one key or all the keys of a group.
func (q *Queue) PauseScope(ctx context.Context, scope Scope) error {
	return q.configure(ctx, "pause", scope, checkSpaces(scope, true), func(s *rules.Setting) { s.Paused = true })
}

// ResumeScope undoes [Queue.PauseScope] for the same scope.
func (q *Queue) ResumeScope(ctx context.Context, scope Scope) error {
	return q.configure(ctx, "resume", scope, nil, func(s *rules.Setting) { s.Paused = false })
}

// Forever is the retention of jobs that are never purged.
const Forever = rules.Forever

// Retention is how long the jobs in each finished state are kept: by default 7 days, and [Forever] for Failed.
type Retention map[State]time.Duration

// SetRetention sets how long jobs are kept after they end in the given state: from 1 s to [Forever].
// Zero restores the default. Workers do the purging.
func (q *Queue) SetRetention(ctx context.Context, state State, keep time.Duration) error {
	err := checkRange("the retention", cmp.Or(keep, Forever), time.Second, Forever)
	if !state.Finished() || state > Expired {
		err = fmt.Errorf("%v jobs are never purged; name a finished state", state)
	}
	err = cmp.Or(err, mayWrite(ctx))
	if err == nil {
		err = q.engine.Configure(ctx, rules.Setting{State: state}, func(s *rules.Setting) { s.Keep = keep })
	}
	return failed("set a retention", err)
}

// configure edits the setting of a scope, unless its new value is invalid.
func (q *Queue) configure(ctx context.Context, what string, scope Scope, invalid error, edit func(*rules.Setting)) error {
	err := cmp.Or(invalid, scope.validate(), mayWrite(ctx))
	if err == nil {
		err = q.engine.Configure(ctx, rules.Setting{Scope: rules.Scope(scope)}, edit)
	}
	return failed(what, err)
}

// Settings are the runtime settings in force.
type Settings struct {
	Paused    []string        `json:"paused"` // These queues are paused.
	Limits    []ScopedLimit   `json:"limits"`
	Scopes    []ScopeSettings `json:"scopes,omitempty"` // These scopes have settings that the limits and Paused do not show.
	Retention Retention       `json:"retention_ns"`
}

// ScopeSettings is what has been set for one scope, besides the limit that is in force.
type ScopeSettings struct {
	Scope      Scope   `json:"scope"`
	Paused     bool    `json:"paused,omitempty"`
	Breaker    Breaker `json:"breaker,omitzero"`
	Window     Window  `json:"window,omitzero"`
	Overridden Limit   `json:"overridden,omitzero"` // This is the program's limit, if an operator's stands in for it.
}

// ScopedLimit is a limit with what it applies to.
type ScopedLimit struct {
	Scope Scope `json:"scope"`
	Limit Limit `json:"limit"`
}

// Settings returns the pauses, limits, breakers, windows and retention.
func (q *Queue) Settings(ctx context.Context) (*Settings, error) {
	stored, err := q.engine.Settings(ctx)
	if err != nil {
		return nil, failed("read the settings", err)
	}
	settings := &Settings{Paused: []string{}, Limits: []ScopedLimit{}, Retention: maps.Clone(stored.Retention)}
	for _, setting := range stored.List {
		if setting.Paused && setting.Scope.Queue != "" {
			settings.Paused = append(settings.Paused, setting.Scope.Queue)
		}
		if setting.Limit() != (rules.Limit{}) {
			settings.Limits = append(settings.Limits, ScopedLimit{Scope(setting.Scope), Limit(setting.Limit())})
		}
		more := ScopeSettings{
			Scope: Scope(setting.Scope), Paused: setting.Paused, Breaker: Breaker(setting.Breaker),
			Window: Window(setting.Window),
		}
		if setting.Override != nil {
			more.Overridden = Limit(setting.Default)
		}
		if more.Paused && more.Scope.Queue == "" || more.Breaker != (Breaker{}) || !setting.Window.IsZero() ||
			more.Overridden != (Limit{}) {
			settings.Scopes = append(settings.Scopes, more)
		}
	}
	return settings, nil
}

// LimitOf returns the limit that applies to a scope. A key takes from its group each bound that it does not set.
func (s *Settings) LimitOf(scope Scope) Limit {
	var own, group rules.Limit
	for _, limit := range s.Limits {
		switch limit.Scope {
		case scope:
			own = rules.Limit(limit.Limit)
		case Scope{Group: scope.Group}:
			group = rules.Limit(limit.Limit)
		}
	}
	return Limit(own.With(group))
}
