package work

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// Policy says how long an attempt may take and what follows a failure.
// Each trigger fills the zero fields with its own defaults; those given here are a bare [Runner]'s.
type Policy struct {
	Timeout     time.Duration // An attempt's context ends after this long. Zero means no timeout.
	MaxAttempts int           // It bounds the attempts, including the first. Zero means 1.
	Backoff     Backoff       // It sets the wait before each retry.
}

// Or returns p with its zero fields taken from defaults. Backoff counts as one field.
func (p Policy) Or(defaults Policy) Policy {
	return Policy{
		Timeout:     cmp.Or(p.Timeout, defaults.Timeout),
		MaxAttempts: cmp.Or(p.MaxAttempts, defaults.MaxAttempts),
		Backoff:     cmp.Or(p.Backoff, defaults.Backoff),
	}
}

// Validate names the first field that is out of range.
func (p Policy) Validate() error {
	switch {
	case p.Timeout < 0:
		return fmt.Errorf("field Timeout is %v; set it above 0, or omit it for the default", p.Timeout)
	case p.MaxAttempts < 0:
		return fmt.Errorf("field MaxAttempts is %d; set it to 1 or more, or omit it for the default", p.MaxAttempts)
	}
	return p.Backoff.Validate()
}

// Verdict is what becomes of an item after an attempt.
type Verdict uint8

// These are the verdicts.
const (
	Succeeded   Verdict = iota // The item is done.
	Retry                      // The attempt is spent; make another after the delay.
	Snoozed                    // Repeat the same attempt after the delay.
	Failed                     // The error is permanent, or the attempts are used up.
	Interrupted                // The trigger ended the attempt, so its error says nothing about the item.
)

func (v Verdict) String() string {
	return [...]string{"succeeded", "retry", "snoozed", "failed", "interrupted"}[v]
}

// Result is the end of one attempt.
type Result struct {
	Verdict Verdict
	Delay   time.Duration // This is the wait that Retry and Snoozed ask for.
	Err     error         // This is the handler's error. It is nil only with Succeeded.
}

// Decide returns the result of an attempt (counted from 1) that ended with err.
// Permanent wins over a Snooze in the same error.
func (p Policy) Decide(attempt int, err error) Result {
	if err == nil {
		return Result{}
	}
	if IsPermanent(err) {
		return Result{Verdict: Failed, Err: err}
	}
	if delay, ok := SnoozeDelay(err); ok {
		return Result{Verdict: Snoozed, Delay: delay, Err: err}
	}
	if attempt >= p.MaxAttempts {
		return Result{Verdict: Failed, Err: err}
	}
	return Result{Verdict: Retry, Delay: p.Backoff.Delay(attempt), Err: err}
}

// Backoff is a wait that grows with each failure. The zero value waits about 1 s, 2 s, 4 s, up to 1 h.
type Backoff struct {
	Initial  time.Duration // This is the wait after the first failure. Zero means 1 s, or Max if that is less.
	Max      time.Duration // No wait is longer. Zero means 1 h, or Initial if that is more.
	Factor   float64       // Each failure multiplies the wait by this. Zero means 2, and 1 keeps the wait constant.
	NoJitter bool          // It turns off the random cut of up to 20% that spreads retries out.
}

// Constant returns a Backoff that always waits exactly d. Zero means no wait, and less is refused by Validate.
func Constant(d time.Duration) Backoff {
	// An Initial of zero would mean 1 s.
	return Backoff{Initial: cmp.Or(d, time.Nanosecond), Factor: 1, NoJitter: true}
}

// Validate names the first field that is out of range.
func (b Backoff) Validate() error {
	switch {
	case b.Initial < 0:
		return fmt.Errorf("field Backoff.Initial is %v; set it above 0, or omit it for 1s", b.Initial)
	case b.Max != 0 && b.Max < max(b.Initial, 1):
		return fmt.Errorf("field Backoff.Max is %v; set it to at least Backoff.Initial, or omit it for 1h", b.Max)
	case b.Factor < 1 && b.Factor != 0, math.IsNaN(b.Factor):
		return fmt.Errorf("field Backoff.Factor is %v; set it to 1 or more, or omit it for 2", b.Factor)
	}
	return nil
}

// Jitter shortens a delay by up to one part in jitterParts.
const jitterParts = 5

// Delay returns the wait after the given number of failures in a row, counted from 1.
func (b Backoff) Delay(failures int) time.Duration {
	initial := cmp.Or(b.Initial, time.Second)
	delay := cmp.Or(b.Max, max(initial, time.Hour))
	if grown := float64(initial) * math.Pow(cmp.Or(b.Factor, 2), float64(max(failures, 1)-1)); grown < float64(delay) {
		delay = time.Duration(grown)
	}
	if b.NoJitter || delay < 5 {
		return delay
	}
	return delay - rand.N(delay/jitterParts)
}
