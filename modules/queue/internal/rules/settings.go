package rules

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Scope is the jobs that a setting applies to: those of a queue, of a kind, of each key of a group, or of one key.
type Scope struct {
	Queue string `json:"queue,omitempty"`
	Kind  string `json:"kind,omitempty"`
	Group string `json:"group,omitempty"`
	Key   string `json:"key,omitempty"`
}

// KeyScope returns the scope of a job's limit key.
func KeyScope(limitKey string) Scope {
	group, key, _ := strings.Cut(limitKey, ":")
	return Scope{Group: group, Key: key}
}

// LimitKey undoes [KeyScope].
func (s Scope) LimitKey() string { return s.Group + ":" + s.Key }

// name is the name of the scope's records. It sorts queues first, then kinds, groups and keys.
func (s Scope) name() string {
	switch {
	case s.Queue != "":
		return "1 queue " + s.Queue
	case s.Kind != "":
		return "2 kind " + s.Kind
	case s.Key == "":
		return "3 group " + s.Group
	}
	return "4 key " + s.LimitKey()
}

// Limit bounds the jobs of a scope across all nodes. A zero field sets no bound.
type Limit struct {
	Concurrency int           `json:"concurrency,omitempty"`
	Rate        int           `json:"rate,omitempty"`
	Per         time.Duration `json:"per_ns,omitempty"`
}

// Setting is all that has been set for one scope, or the retention of one state. Its JSON is stored.
type Setting struct {
	Scope    Scope   `json:"scope,omitzero"`
	Default  Limit   `json:"limit,omitzero"`     // The limit that the program has declared.
	Override *Limit  `json:"override,omitempty"` // An operator's limit, which replaces Default whole.
	Paused   bool    `json:"paused,omitempty"`
	Breaker  Breaker `json:"breaker,omitzero"`
	Window   Window  `json:"window,omitzero"`
	// HoldsBack means that a handler has held back a key of this group, so that workers must look for such holds.
	HoldsBack bool `json:"holds_back,omitempty"`
	hours     *hours

	State driver.State  `json:"state,omitempty"`
	Keep  time.Duration `json:"keep_ns,omitempty"`
}

// Limit returns the limit that is in force.
func (s *Setting) Limit() Limit { return *cmp.Or(s.Override, &s.Default) }

// bounds reports whether a claim must weigh the setting. A worker just does not look at a paused queue or kind.
func (s *Setting) bounds() bool {
	return s.Limit() != Limit{} || s.Paused && s.Scope.Group != "" || s.Breaker != Breaker{} || !s.Window.IsZero() || s.HoldsBack
}

func (s *Setting) key() driver.RecordKey {
	if s.State != 0 {
		return driver.RecordKey{Type: TypeSetting, Name: "5 retention " + s.State.String()}
	}
	return driver.RecordKey{Type: TypeSetting, Name: s.Scope.name()}
}

// Configure edits the setting that has the Scope or the State of which. A setting that sets nothing is deleted.
func (u *Unit) Configure(which Setting, edit func(*Setting)) {
	setting, key := which, which.key()
	if stored := u.Record(key); stored != nil {
		u.decode("setting", stored.Data, &setting)
	}
	before := string(encode(setting))
	edit(&setting)
	after := string(encode(setting))
	if after == before {
		return
	}
	if after == string(encode(which)) {
		u.Drop(key)
	} else {
		u.Put(driver.Record{RecordKey: key, Data: encode(setting)})
	}
	u.Put(driver.Record{RecordKey: SettingsStamp})
	if which.State != 0 {
		u.Drop(NextPurge)
	}
}

// Forever is the retention of jobs that are never purged.
const Forever = 100 * 365 * 24 * time.Hour

// Settings is every setting of a prefix. It never changes once it is made.
type Settings struct {
	Version   driver.Version // That of [SettingsStamp].
	List      []Setting      // Those of scopes, in the order of their names.
	Retention map[driver.State]time.Duration

	byScope map[Scope]*Setting
	// shared is the queues, kinds and groups in which a limit needs the claims of all nodes to take turns.
	shared      []Scope
	hasBreakers bool
}

// DecodeSettings reads the records of the type [TypeSetting]. By default, failed jobs are kept [Forever],
// and other finished jobs for 7 days.
func DecodeSettings(version driver.Version, records []driver.Record) (*Settings, error) {
	const week = 7 * 24 * time.Hour
	settings := &Settings{Version: version, byScope: map[Scope]*Setting{}, Retention: map[driver.State]time.Duration{
		driver.Succeeded: week, driver.Failed: Forever, driver.Cancelled: week, driver.Expired: week,
	}}
	var reader Unit
	shared := map[Scope]bool{}
	for _, record := range records {
		var setting Setting
		reader.decode("setting", record.Data, &setting)
		if setting.State != 0 {
			settings.Retention[setting.State] = setting.Keep
			continue
		}
		if !setting.Window.IsZero() {
			var err error
			setting.hours, err = setting.Window.parse()
			if err != nil {
				return nil, fmt.Errorf("the window of a %s cannot be read on this machine: %w", setting.Scope.noun(), err)
			}
		}
		settings.hasBreakers = settings.hasBreakers || setting.Breaker != Breaker{}
		settings.List = append(settings.List, setting)
		settings.byScope[setting.Scope] = &setting
		if turn := setting.Scope.turn(); setting.bounds() && !shared[turn] {
			shared[turn] = true
			settings.shared = append(settings.shared, turn)
		}
	}
	return settings, reader.Err()
}

// turn returns the scope whose record the claims under a limit of s take turns on. The keys of a group share one.
func (s Scope) turn() Scope {
	s.Key = ""
	return s
}

// With fills each bound that a key's limit leaves at zero from the limit of its group.
func (l Limit) With(group Limit) Limit {
	l.Concurrency = cmp.Or(l.Concurrency, group.Concurrency)
	if l.Rate == 0 {
		l.Rate, l.Per = group.Rate, group.Per
	}
	return l
}

// HasLimits reports whether any scope has a limit, or anything else that a claim must weigh.
func (s *Settings) HasLimits() bool { return len(s.shared) > 0 }

// ShortestRetention returns how soon after its end any job can be purged.
func (s *Settings) ShortestRetention() time.Duration {
	shortest := Forever
	for _, keep := range s.Retention {
		shortest = min(shortest, keep)
	}
	return shortest
}

// HasBreakers reports whether any scope has a breaker.
func (s *Settings) HasBreakers() bool { return s.hasBreakers }

// Paused reports whether a scope itself has been paused.
func (s *Settings) Paused(scope Scope) bool {
	setting := s.byScope[scope]
	return setting != nil && setting.Paused
}

// LimitOf returns the limit that applies to a scope. A key takes from its group each bound that it does not set.
func (s *Settings) LimitOf(scope Scope) Limit {
	var limit Limit
	if setting := s.byScope[scope]; setting != nil {
		limit = setting.Limit()
	}
	if scope.Key == "" {
		return limit
	}
	return limit.With(s.LimitOf(scope.turn()))
}

// BreakerOf returns the breaker that applies to a scope. A key that has none takes its group's.
func (s *Settings) BreakerOf(scope Scope) Breaker {
	for _, setting := range []*Setting{s.byScope[scope], s.byScope[scope.turn()]} {
		if setting != nil && setting.Breaker != (Breaker{}) {
			return setting.Breaker
		}
	}
	return Breaker{}
}

func (s *Settings) holdsBack(scope Scope) bool {
	group := s.byScope[scope.turn()]
	return group != nil && group.HoldsBack
}

// bounds reports whether a claim must weigh a scope.
func (s *Settings) bounds(scope Scope) bool {
	own, group := s.byScope[scope], s.byScope[scope.turn()]
	return own != nil && own.bounds() || group != nil && group.bounds()
}

// scopes returns the queue, the kind and, if there is one, the key whose limits apply to a job.
func (o Owner) scopes() []Scope {
	scopes := []Scope{{Queue: o.Queue}, {Kind: o.Kind}, KeyScope(o.Key)}
	if o.Key == "" {
		return scopes[:2]
	}
	return scopes
}

// Exclusive reports whether a job holds a place under a limit on concurrency.
func (s *Settings) Exclusive(owner Owner) bool {
	for _, scope := range owner.scopes() {
		if s.LimitOf(scope).Concurrency > 0 {
			return true
		}
	}
	return false
}
