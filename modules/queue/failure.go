package queue

import (
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"strings"
	"unicode"

	"github.com/jobmill/jobmill/modules/work"
)

// FailureID names a group of failed jobs: those of one kind whose last errors have the same
// [Gist], but for numbers and ids. A status code counts as a word.
type FailureID int64

// FailureGroup is the failed jobs that share a [FailureID].
type FailureGroup struct {
	ID     FailureID `json:"id,string"`
	Count  int       `json:"count"`
	Latest *Job      `json:"latest"` // As a list gives it; it has the group's kind and an example of its error.
}

// Failures returns up to limit groups of failed jobs, the largest first.
// [Filter.Failure] picks the jobs of one.
func (q *Queue) Failures(ctx context.Context, limit int) ([]FailureGroup, error) {
	return q.failures(ctx, q.cfg.Reader, min(max(limit, 1), MaxPage))
}

func (q *Queue) failures(ctx context.Context, reader Reader, limit int) ([]FailureGroup, error) {
	return read(ctx, q, "group failures", func(ctx context.Context, prefix string) ([]FailureGroup, error) {
		return reader.Failures(ctx, prefix, limit)
	})
}

// fail makes o, which has its error, the end of a job of the given kind.
func (o *Outcome) fail(kind string) { o.State, o.Failure = Failed, failureOf(kind, o.Error) }

// gistLines reaches the status and the code in an error of the Azure SDK.
const gistLines = 5

// Gist returns the start of an error's text as one line: those of its first five that say anything.
func Gist(text string) string {
	lines := strings.SplitN(text, "\n", gistLines+1)
	lines = slices.DeleteFunc(lines[:min(len(lines), gistLines)], func(line string) bool { return strings.Trim(line, "-= \t\r") == "" })
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	return strings.Join(lines, " ")
}

func failureOf(kind, text string) FailureID {
	hash, previous := fnv.New64a(), ""
	hash.Write([]byte(kind))
	for word := range strings.FieldsFuncSeq(Gist(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' }) {
		if !strings.ContainsFunc(word, unicode.IsDigit) || len(word) <= len("404") && announcesStatus(previous) {
			hash.Write([]byte(" " + word))
		}
		previous = word
	}
	return FailureID(hash.Sum64()>>1 | 1)
}

func announcesStatus(word string) bool {
	return slices.Contains([]string{"status", "code", "statuscode", "response", "http", "errno"}, strings.ToLower(word))
}

// failureHook is the job that calls [Config.OnFailed]; its payload is the failed job's id.
const failureHook = Kind[ID]("jobmill.on-failed")

// armOnFailed enqueues the hook as a child of a job that is about to be stored as Failed. The child
// comes first, so no crash can lose it, and it runs only if the failure is indeed stored.
// It waits out an outage, until ctx ends.
func (q *Queue) armOnFailed(ctx context.Context, claim *Claim) {
	if q.cfg.OnFailed == nil || claim.Kind == string(failureHook) {
		return
	}
	hook := failureHook.Job(claim.Job, On(claim.Queue), Unique(claim.Job.String()), WaitFor(OnFailure, claim.Job))
	_, err := q.Enqueue(ctx, hook)
	for transient(err) && work.Sleep(ctx, q.store.PollInterval()) == nil {
		_, err = q.Enqueue(ctx, hook)
	}
	if err != nil && !errors.Is(err, ErrNotFound) && ctx.Err() == nil {
		q.log.Error("OnFailed may not be called for a job", "job", claim.Job.String(), q.cfg.Telemetry.ErrorAttr(err))
	}
}

func (q *Queue) callOnFailed(ctx context.Context, id ID) error {
	job, err := q.Job(ctx, id)
	if errors.Is(err, ErrNotFound) {
		return nil // Someone has dealt with it.
	} else if err != nil {
		return err
	}
	return q.cfg.OnFailed(ctx, job)
}
