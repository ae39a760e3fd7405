package rules

import (
	"encoding/json"
	"hash/fnv"
	"slices"
	"strings"
	"unicode"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// gistLines reaches the status and the code in an error of the Azure SDK.
const gistLines = 5

// Gist returns the start of an error's text as one line: those of its first five that say anything.
func Gist(text string) string {
	lines := strings.SplitN(text, "\n", gistLines+1)
	lines = slices.DeleteFunc(lines[:min(len(lines), gistLines)], func(line string) bool {
		return strings.Trim(line, "-= \t\r") == ""
	})
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	return strings.Join(lines, " ")
}

// FailureOf returns the group of a job that failed with an error. Errors that differ only in numbers
// and ids share a group, but a status code counts as a word.
func FailureOf(kind, text string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(kind))
	previous := ""
	for word := range strings.FieldsFuncSeq(Gist(text), separatesWords) {
		isStatus := len(word) <= len("404") && announcesStatus(previous)
		if isStatus || !strings.ContainsFunc(word, unicode.IsDigit) {
			hash.Write([]byte(" " + word))
		}
		previous = word
	}
	return int64(hash.Sum64()>>1 | 1)
}

func separatesWords(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' }

func announcesStatus(word string) bool {
	return slices.Contains([]string{"status", "code", "statuscode", "response", "http", "errno"}, strings.ToLower(word))
}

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
	hook := NewJob{ID: driver.NewID(), Kind: FailureHook, Queue: job.Queue, MaxAttempts: outcome.HookAttempts, Payload: encode(report)}
	u.addNew(&hook)
}
