package queue

import (
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Unique gives the job a key, of up to 400 bytes, that only one unfinished job of its kind can hold.
// While the holder is unfinished, Enqueue adds nothing and returns the holder's receipt, marked as
// a duplicate. Once it has finished, [OnDuplicate] decides.
func Unique(key string) Option {
	return func(s *Spec) {
		setOnce(s, "a unique key", &s.job.UniqueKey, key)
		s.fail(checkKey("a unique key", key))
	}
}

// DuplicatePolicy says what Enqueue does when the holder of a unique key has finished.
// A finished job holds its key until it is purged or deleted.
type DuplicatePolicy = rules.DuplicatePolicy

// These are the policies. A rejection is a [*DuplicateError], and fails the whole call.
const (
	AllowDuplicate  = rules.AllowDuplicate  // Add the job, which takes the key. This is the default.
	RejectIfFailed  = rules.RejectIfFailed  // Reject it if the holder is Failed; otherwise add it.
	RejectDuplicate = rules.RejectDuplicate // Reject it.
	IgnoreDuplicate = rules.IgnoreDuplicate // Add nothing, and return the holder's receipt as a duplicate.
)

// OnDuplicate sets the policy of a job that has a unique key.
func OnDuplicate(policy DuplicatePolicy) Option {
	return func(s *Spec) {
		s.job.OnDuplicate = policy
		s.fail(checkRange("the DuplicatePolicy", policy, AllowDuplicate, IgnoreDuplicate))
	}
}

// Replace is like [Unique], but the newest payload always runs. A holder that has not started keeps its
// id and takes this job's payload and options. If it has started, this job takes the key and runs
// once the holder has ended.
func Replace(key string) Option {
	return func(s *Spec) {
		Unique(key)(s)
		s.job.Replace = true
	}
}

// Debounce runs the newest payload once no job with this key has been enqueued for quiet.
// It is [Replace] with [After].
func Debounce(key string, quiet time.Duration) Option {
	return func(s *Spec) {
		Replace(key)(s)
		After(quiet)(s)
	}
}
