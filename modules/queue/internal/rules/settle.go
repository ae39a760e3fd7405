package rules

import (
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Claim is a job that a worker has taken.
type Claim struct {
	Hold
	Row *driver.Job // As it was taken, with its meta and payload.
}

// Attempt returns the number of the attempt that the claim is for.
func (c *Claim) Attempt() int { return c.Row.Attempt + 1 }

// Suspect reports whether the job may have crashed a process.
func (c *Claim) Suspect() bool { return c.Row.Crashes >= SuspectCrashes }

// Waited returns how long the job had been ready.
func (c *Claim) Waited() time.Duration { return c.StartedAt.Sub(c.Row.At) }

// Late reports whether the job was taken after its deadline, so that it must not start.
func (c *Claim) Late() bool { return c.Row.Deadline != 0 && c.Row.Deadline < c.StartedAt }

// Outcome ends an attempt.
type Outcome struct {
	*Claim
	// State is Succeeded, Failed, Scheduled (after Delay, behind the jobs that are ready by then),
	// Ready (ahead of the jobs that have not started), or Expired for a claim that was late.
	State        driver.State
	Delay        time.Duration
	Refund       bool   // It gives the attempt back.
	Crashed      bool   // It adds one to the job's crashes.
	Error, Stack string // If Error is set, it joins the job's errors.
	Result       []byte // With Succeeded. Nil if there is none.
	Checkpointed bool   // The attempt has saved a checkpoint.
	// HookAttempts, if it is set, has a failure enqueue a [FailureHook] with that many attempts.
	HookAttempts int
	Flow         *FlowEnd // Nil unless the handler has used durable steps.
}

// CountStarts adds attempts that have begun to the history.
func (u *Unit) CountStarts(jobs int, waited time.Duration) {
	u.count(MeasureStarted, int64(jobs))
	u.count(MeasureWaited, waited.Microseconds())
}

// Settle stores an outcome, and reports whether its hold still covered the job. If not, the outcome
// counts for nothing but that its handler has returned.
func (u *Unit) Settle(outcome *Outcome) bool {
	job := u.Job(outcome.Job)
	if job == nil || !outcome.Covers(&job.Job) {
		u.endRevocation(&outcome.Hold, job)
		return false
	}
	if outcome.State == driver.Expired {
		job.taken = true
		u.move(job, driver.Expired, driver.Now)
		return true
	}
	outcome = u.steerFlow(job, outcome)
	mayHaveCheckpoint := outcome.Checkpointed || job.StartedAt != 0
	u.endAttempt(job, &outcome.Hold)
	if outcome.Error != "" {
		u.addError(job, outcome)
	}
	u.tellBreakers(outcome)
	if outcome.Refund {
		job.Attempt--
	}
	if outcome.Crashed {
		job.Crashes++
	}

	switch {
	case outcome.State == driver.Succeeded:
		u.succeed(job, outcome.Result, mayHaveCheckpoint)
	case outcome.State == driver.Failed:
		u.fail(job, outcome)
	case outcome.State == driver.Cancelled: // A flow has been undone.
		u.move(job, driver.Cancelled, driver.Now)
	case outcome.State == driver.Scheduled && outcome.Delay >= time.Microsecond:
		u.move(job, driver.Scheduled, driver.Now.Add(outcome.Delay))
	default:
		u.move(job, driver.Ready, driver.Now)
		u.setFlag(job, Returned, outcome.State == driver.Ready)
	}
	u.settleFlow(job, outcome)
	return true
}

// endAttempt writes into a job's row what its claim did not.
func (u *Unit) endAttempt(job *Job, hold *Hold) {
	u.edit(job).taken = true
	job.Attempt++
	job.Worker, job.StartedAt, job.Deadline = hold.Worker, hold.StartedAt, 0
}

func (u *Unit) succeed(job *Job, result []byte, mayHaveCheckpoint bool) {
	u.move(job, driver.Succeeded, driver.Now)
	u.countForKind(MeasureSucceeded, job.Kind, 1)
	if result != nil {
		job.Flags |= HasResult
		u.Put(driver.Record{RecordKey: ResultKey(job.ID), Data: result})
	}
	if mayHaveCheckpoint {
		u.Drop(CheckpointKey(job.ID))
	}
}

func (u *Unit) fail(job *Job, outcome *Outcome) {
	job.Failure = FailureOf(job.Kind, outcome.Error)
	u.move(job, driver.Failed, driver.Now)
	u.countForKind(MeasureFailed, job.Kind, 1)
	if outcome.HookAttempts > 0 && job.Kind != FailureHook {
		u.addFailureHook(job, outcome)
	}
}

// endRevocation notes that the handler of a job that was cancelled has returned. A retry may have waited for that.
func (u *Unit) endRevocation(hold *Hold, job *Job) {
	if job == nil {
		u.Drop(revocationKey(hold.Worker, hold.Job))
		u.stopWaitingFor(hold)
		return
	}
	if job.is(Revoked) && hold.Ended(&job.Job) {
		u.Drop(revocationKey(hold.Worker, hold.Job))
		u.setFlag(job, Revoked, false)
		u.keepInLine(job)
		u.obeyGate(job)
	}
}

// LostWorker is the error of an attempt whose worker was lost.
const LostWorker = "the worker was lost during this attempt: its process crashed, froze or lost the database"

// Evict removes a worker's row, and reports false if the worker has written since it was read.
func (u *Unit) Evict(worker *Worker) bool {
	u.edits++
	u.evicted = &driver.WorkerWrite{ID: worker.ID, Expect: worker.Version}
	return slices.ContainsFunc(u.Workers(), func(row driver.Worker) bool { return row.Version == worker.Version })
}

// Rescue releases the jobs of a worker that is dead or silent, and returns how many there were.
// Each loses an attempt. A last attempt is given back, unless the job is likely to have caused the crash:
// it ran alone in its process, or it has crashed [SuspectCrashes] times before.
func (u *Unit) Rescue(worker *Worker, hookAttempts int) (rescued int) {
	var claims []*Claim
	for _, hold := range worker.Holds {
		job := u.Job(hold.Job)
		if job != nil && hold.Covers(&job.Job) {
			claims = append(claims, &Claim{Hold: hold, Row: job.stored})
		} else {
			u.endRevocation(&hold, job)
		}
	}
	// The handler of a cancelled job may still have been running, so every hold counts.
	alone := len(worker.Holds) == 1 && !worker.Shared
	for _, claim := range claims {
		outcome := crashOutcome(claim, alone)
		outcome.HookAttempts = hookAttempts
		if outcome.Crashed {
			outcome.Error = lostWorkerError(worker)
		}
		u.Settle(outcome)
	}
	return len(claims)
}

func crashOutcome(claim *Claim, alone bool) *Outcome {
	if claim.Late() {
		return &Outcome{Claim: claim, State: driver.Expired}
	}
	outcome := &Outcome{Claim: claim, State: driver.Ready, Crashed: true, Error: LostWorker}
	if claim.Suspect() {
		outcome.State = driver.Scheduled // It goes behind the other suspects, so that each gets its turn.
	}
	switch {
	case claim.Attempt() < claim.Row.MaxAttempts:
	case alone || claim.Suspect():
		outcome.State = driver.Failed
	default:
		outcome.Refund = true
	}
	return outcome
}
