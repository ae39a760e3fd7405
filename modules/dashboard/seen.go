package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

// seenJob is a job that an operator chose, with the state that their page showed.
type seenJob struct {
	ID    queue.ID    `json:"id"`
	State queue.State `json:"state"`
}

// states returns the states in which the action still does what the operator meant.
// Whoever cancels a job wants it stopped, even if a worker has taken it since.
func (s seenJob) states(action queue.Action) []queue.State {
	if action == queue.Cancel {
		return action.States()
	}
	return []queue.State{s.State}
}

// parseSeen checks a request about chosen jobs, and returns its verb.
func parseSeen(r *http.Request, jobs []seenJob) (verb, error) {
	verb, err := parseVerb(r.PathValue("action"))
	if err != nil {
		return verb, err
	}
	if len(jobs) == 0 || len(jobs) > MaxPage || r.URL.RawQuery != "" {
		return verb, invalid(`Send 1 to %d "jobs", and no filter with them.`, MaxPage)
	}
	for _, job := range jobs {
		if job.ID.IsZero() || !slices.Contains(verb.action.States(), job.State) {
			return verb, invalid(`Give each job its "id", and a "state" that is %s.`, nameStates(verb.action.States()))
		}
	}
	return verb, nil
}

// lookAgain reads a chosen job from the primary. If it is no longer as it was seen, refusal says why.
func (h *Handler) lookAgain(ctx context.Context, action queue.Action, seen seenJob) (_ *queue.Job, refusal string, _ error) {
	job, err := h.queue.Job(ctx, seen.ID)
	if errors.Is(err, queue.ErrNotFound) {
		return nil, "It has been deleted or purged.", nil
	}
	if err != nil {
		return nil, "", err
	}
	if !slices.Contains(seen.states(action), job.State) {
		return nil, fmt.Sprintf("It is no longer %v, but %v.", seen.State, job.State), nil
	}
	return job, "", nil
}

func (h *Handler) previewSeen(ctx context.Context, r *http.Request, body previewRequest) (*preview, error) {
	verb, err := parseSeen(r, body.Jobs)
	if err != nil {
		return nil, err
	}
	p := newPreview(body.AsOf)
	for _, seen := range body.Jobs {
		job, refusal, err := h.lookAgain(ctx, verb.action, seen)
		// Among several jobs, the retry of one may clear the way for another.
		if job != nil && verb.action == queue.Retry && len(body.Jobs) == 1 {
			refusal, err = h.whyNoRetry(ctx, job.ID)
		}
		switch {
		case err != nil:
			return nil, err
		case refusal != "":
			p.Refused[seen.ID] = refusal
		case !slices.Contains(p.ids, job.ID):
			h.addToPreview(p, job)
		}
	}
	p.Dependants, err = h.dependantsOf(ctx, verb.action, p.ids)
	return p, err
}

// actOnSeen changes each job only if it is still as it was seen. The store checks the state as it makes the change.
func (h *Handler) actOnSeen(ctx context.Context, r *http.Request, body bulkRequest, o *outcome) error {
	verb, err := parseSeen(r, body.Jobs)
	if err != nil {
		return err
	}
	var ids []queue.ID
	for _, seen := range body.Jobs {
		ids = append(ids, seen.ID)
	}
	o.action, o.target, o.Refused = verb.Name, fmt.Sprint("jobs ", ids), map[queue.ID]string{}
	for _, seen := range body.Jobs {
		filter := queue.Filter{ID: seen.ID, States: seen.states(verb.action)}
		changed, err := h.queue.ApplyAsOf(ctx, verb.action, filter, body.AsOf)
		o.Changed += changed
		if err == nil && changed == 0 {
			o.Refused[seen.ID], err = h.whyLeft(ctx, verb.action, seen, body.AsOf)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// whyLeft explains why an action left a job alone, which a change by filter does not report.
func (h *Handler) whyLeft(ctx context.Context, action queue.Action, seen seenJob, asOf time.Time) (string, error) {
	job, refusal, err := h.lookAgain(ctx, action, seen)
	if job == nil {
		return refusal, err
	}
	const changed = "It has changed since it was shown."
	if action != queue.Retry || !asOf.IsZero() && job.EnteredAt.After(asOf) {
		return changed, nil
	}
	refusal, err = h.whyNoRetry(ctx, job.ID)
	return cmp.Or(refusal, changed), err
}

// whyNoRetry returns the reason for which a retry of a finished job would be refused, or "".
func (h *Handler) whyNoRetry(ctx context.Context, id queue.ID) (string, error) {
	err := operate.Check(ctx, h.queue, queue.Retry, id)
	if err == nil || !h.isRefusal(err) {
		return "", err
	}
	if _, keyTaken := errors.AsType[*queue.DuplicateError](err); keyTaken {
		return "Another job holds its unique key.", nil
	}
	return capitalize(strings.TrimPrefix(err.Error(), queue.ErrWrongState.Error()+": ")) + ".", nil
}
