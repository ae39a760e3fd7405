package rules

import (
	"encoding/json"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// FailureHook is the kind of the job that tells the program of another's failure. Its payload is a [FailureReport].
const FailureHook = "jobmill.on-failed"

// FailureReport is what a retry would change of a job that has failed. The time of the failure is the hook's own creation.
type FailureReport struct {
	Job       driver.ID       `json:"job"`
	Attempt   int             `json:"attempt"`
	Crashes   int             `json:"crashes"`
	Errors    int             `json:"errors"` // Zero in a hook that was stored in format 2, which has only the id.
	Worker    driver.WorkerID `json:"worker,string"`
	StartedAt driver.Time     `json:"started_at"`
	Failure   int64           `json:"failure,string"`
	Last      Error           `json:"last"`
}

// UnmarshalJSON also reads the bare id that a hook of format 2 has.
func (r *FailureReport) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &r.Job)
	}
	type fields FailureReport
	return json.Unmarshal(data, (*fields)(r))
}

// addFailureHook enqueues the hook in the change that stores the failure, so no crash can lose it.
func (u *Unit) addFailureHook(job *Job, outcome *Outcome) {
	report := FailureReport{
		Job: job.ID, Attempt: job.Attempt, Crashes: job.Crashes, Errors: job.Errors,
		Worker: job.Worker, StartedAt: job.StartedAt, Failure: job.Failure,
		Last: Error{Attempt: job.Attempt, Text: outcome.Error, Stack: outcome.Stack},
	}
	u.addNew(&NewJob{
		ID: driver.NewID(), Kind: FailureHook, Queue: job.Queue, MaxAttempts: outcome.HookAttempts, Payload: encode(report),
	})
}
