package queue

import (
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// DefaultQueue is the queue of jobs and workers that name none.
const DefaultQueue = "default"

// Option sets something about one job. Enqueue reports a value that is out of range.
type Option func(*Spec)

// On puts the job on a named queue: up to 100 ASCII letters, digits and any of "_-:/".
func On(queue string) Option { return func(s *Spec) { s.job.Queue = queue } }

// Priority orders a job within its queue, from -1000 to 1000. Higher runs first; the default is 0.
func Priority(priority int) Option {
	return func(s *Spec) {
		s.job.Priority = priority
		s.fail(checkRange("Priority", priority, -maxPriority, maxPriority))
	}
}

// MaxAttempts sets how often the job may be tried, from 1 to 10,000, in place of [Config.MaxAttempts].
func MaxAttempts(n int) Option {
	return func(s *Spec) {
		s.job.MaxAttempts = n
		s.fail(checkRange("MaxAttempts", n, 1, maxAttempts))
	}
}

// After delays the job by d, measured on the database's clock.
func After(d time.Duration) Option { return func(s *Spec) { s.job.Due = rules.Moment{In: max(d, 0)} } }

// At delays the job until the database's clock shows t. A time in the past means now.
func At(t time.Time) Option { return func(s *Spec) { s.job.Due = s.moment("At", t) } }

// StartWithin ends the job as Expired unless its first attempt starts within d of its enqueue.
func StartWithin(d time.Duration) Option {
	return func(s *Spec) {
		s.job.Deadline = rules.Moment{In: d}
		s.fail(checkRange("StartWithin", d, time.Microsecond, Forever))
	}
}

// StartBy ends the job as Expired unless its first attempt starts by t on the database's clock.
func StartBy(t time.Time) Option {
	return func(s *Spec) {
		s.job.Deadline = s.moment("StartBy", t)
		s.fail(checkRange("the year of StartBy", t.UTC().Year(), firstDeadlineYear, lastYear))
	}
}

func (s *Spec) moment(option string, t time.Time) rules.Moment {
	s.fail(checkRange("the year of "+option, t.UTC().Year(), 1, lastYear))
	return rules.Moment{At: t}
}

// setOnce refuses a second value of an option, which would silently drop the first.
func setOnce[T comparable](s *Spec, option string, field *T, value T) {
	var none T
	if *field != none && *field != value {
		s.fail(fmt.Errorf("%s was given twice, and a job can have only one; remove the other", option))
	}
	*field = value
}

func (s *Spec) fail(err error) {
	if err != nil {
		s.err = errors.Join(s.err, err)
	}
}
