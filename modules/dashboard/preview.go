package dashboard

import (
	"context"
	"net/http"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

const (
	previewTime    = time.Second // How long one request reads jobs for a preview.
	maxNamedErrors = 200         // The most different errors that one request names.
)

// preview is what an action would change. A long count comes in parts, which add up.
type preview struct {
	Count  int            `json:"count"`
	Kinds  map[string]int `json:"kinds"`
	Queues map[string]int `json:"queues"`
	States map[string]int `json:"states"`
	Errors map[string]int `json:"errors"` // By the start of each job's latest error. They may cover only the latest jobs.

	Dependants *dependants         `json:"dependants,omitempty"` // Only the last part has them.
	Refused    map[queue.ID]string `json:"refused,omitempty"`    // Why chosen jobs are left out.

	AsOf time.Time     `json:"as_of"`
	Next *queue.Cursor `json:"next,omitempty"` // Where the next part starts.

	ids []queue.ID // The jobs that were read for this part.
}

func newPreview(asOf time.Time) *preview {
	return &preview{
		Kinds: map[string]int{}, Queues: map[string]int{}, States: map[string]int{}, Errors: map[string]int{},
		Refused: map[queue.ID]string{}, AsOf: asOf,
	}
}

func (p *preview) add(kind, queueName string, state queue.State, jobs int) {
	p.Count += jobs
	p.Kinds[kind] += jobs
	p.Queues[queueName] += jobs
	p.States[state.String()] += jobs
}

// addToPreview redacts a job and counts it.
func (h *Handler) addToPreview(p *preview, job *queue.Job) {
	if h.cfg.Redact == nil {
		abridge(job) // A preview shows no payload, so masking one would be wasted.
	}
	h.redact(job)
	p.add(job.Kind, job.Queue, job.State, 1)
	p.ids = append(p.ids, job.ID)
	text := operate.Headline(job.LastError())
	if text != "" && job.State != queue.Succeeded && (p.Errors[text] > 0 || len(p.Errors) < maxNamedErrors) {
		p.Errors[text]++
	}
}

// previewRequest is the body of a preview: the chosen jobs, or for a filter nothing but where its last part ended.
type previewRequest struct {
	Jobs  []seenJob     `json:"jobs"`
	AsOf  time.Time     `json:"as_of"`
	After *queue.Cursor `json:"after"`
}

// servePreview changes nothing. It takes a POST because a page of chosen jobs is too long for a URL.
func (h *Handler) servePreview(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readTime)
	defer cancel()
	p, err := h.preview(ctx, r)
	if err != nil {
		h.fail(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, p)
}

func (h *Handler) preview(ctx context.Context, r *http.Request) (*preview, error) {
	body, err := readBody[previewRequest](r)
	if err != nil {
		return nil, err
	}
	if body.AsOf.IsZero() {
		// The time comes first, so that each job that the action will change is among those counted.
		body.AsOf, err = h.queue.Now(ctx)
		if err != nil {
			return nil, err
		}
	}
	if body.Jobs != nil {
		return h.previewSeen(ctx, r, body)
	}
	query, err := bulkQuery(r)
	if err != nil {
		return nil, err
	}
	verb, filter, end, err := h.beginBulk(r.PathValue("action"), query, body.AsOf)
	if err != nil {
		return nil, err
	}
	defer end()
	if filter.ByStream() {
		return h.previewStreams(ctx, verb.action, filter, body.AsOf)
	}
	return h.previewByReading(ctx, verb.action, filter, body)
}

// previewStreams counts from the kept totals, and reads only the latest jobs, for their errors.
func (h *Handler) previewStreams(ctx context.Context, action queue.Action, filter queue.Filter, asOf time.Time) (*preview, error) {
	latest := newPreview(asOf)
	if err := h.readPart(ctx, latest, filter, MaxPage); err != nil {
		return nil, err
	}
	streams, err := h.queue.Primary().Streams(ctx)
	if err != nil {
		return nil, err
	}
	p := newPreview(asOf)
	p.Errors, p.ids = latest.Errors, latest.ids
	for _, stream := range streams {
		for state, jobs := range stream.Counts {
			if jobs > 0 && filter.Admits(stream.Queue, stream.Kind, state) {
				p.add(stream.Kind, stream.Queue, state, jobs)
			}
		}
	}
	return p, h.concludePreview(ctx, p, action, filter)
}

// previewByReading reads the jobs that match for about a second, and says where to go on.
func (h *Handler) previewByReading(ctx context.Context, action queue.Action, filter queue.Filter, body previewRequest) (
	*preview, error,
) {
	p := newPreview(body.AsOf)
	p.Next = body.After
	size := queue.MaxPage
	if h.cfg.Redact != nil || filter.Text != "" {
		size = MaxPage // These jobs come with their payloads.
	}
	for began := time.Now(); time.Since(began) < previewTime; {
		if err := h.readPart(ctx, p, filter, size); err != nil {
			return nil, err
		}
		if p.Next == nil {
			break
		}
	}
	if p.Next != nil {
		return p, nil
	}
	if body.After == nil {
		return p, h.concludePreview(ctx, p, action, filter)
	}
	var err error
	p.Dependants, err = h.dependantsOfMany(ctx, action, filter)
	return p, err
}

// readPart adds the page that starts at p.Next to p, and moves p.Next on.
func (h *Handler) readPart(ctx context.Context, p *preview, filter queue.Filter, size int) error {
	page, err := h.queue.Primary().List(ctx, filter, queue.Page{Size: size, After: p.Next, Details: h.cfg.Redact != nil})
	if err != nil {
		return err
	}
	for _, job := range page.Jobs {
		if !job.CreatedAt.After(p.AsOf) {
			h.addToPreview(p, job)
		}
	}
	p.Next = page.Next
	return nil
}

// concludePreview ends a preview of one part.
func (h *Handler) concludePreview(ctx context.Context, p *preview, action queue.Action, filter queue.Filter) error {
	count, exact, err := h.queue.CountFor(ctx, action, filter)
	if err != nil {
		return err
	}
	if exact {
		p.Count = count
	}
	switch {
	case p.Count > 0 && !filter.ID.IsZero():
		p.Dependants, err = h.dependantsOf(ctx, action, []queue.ID{filter.ID})
	case p.Count <= min(len(p.ids), MaxPage):
		p.Dependants, err = h.dependantsOf(ctx, action, p.ids)
	default:
		p.Dependants, err = h.dependantsOfMany(ctx, action, filter)
	}
	return err
}
