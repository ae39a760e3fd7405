package dashboard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work"
)

// outcome is the answer to an action, and its line in the log.
type outcome struct {
	Changed int                 `json:"changed"`
	More    bool                `json:"more,omitempty"`    // Time ran out before the end.
	Next    *queue.Cursor       `json:"next,omitempty"`    // Where to go on, if there is more.
	Refused map[queue.ID]string `json:"refused,omitempty"` // Why chosen jobs were left as they were.
	Job     queue.ID            `json:"job,omitzero"`      // The job that it made.
	Applies string              `json:"applies,omitempty"` // The limit of a key together with what it takes from its group.

	action, target string // Empty if the request was refused before anything was tried.
}

// An act changes something. It fills in the outcome also when it fails, since it may have done a part.
type act func(ctx context.Context, r *http.Request, o *outcome) error

func (h *Handler) action(do act) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), bulkTime)
		defer cancel()
		var o outcome
		// An action that a hook's panic has cut short is still logged.
		err := work.Isolate(func() error { return do(ctx, r, &o) })
		if o.action != "" {
			level, attrs := slog.LevelInfo, []any{"user", visitorOf(r).User, "action", o.action,
				"target", h.cfg.Telemetry.Secrets.Mask(o.target), "changed", o.Changed, "address", r.RemoteAddr}
			if err != nil {
				level, attrs = slog.LevelWarn, append(attrs, h.cfg.Telemetry.ErrorAttr(err))
			}
			h.log.Log(r.Context(), level, "dashboard action", attrs...)
		}
		if err != nil {
			h.fail(w, r, err)
			return
		}
		writeJSON(w, http.StatusOK, o)
	}
}

// one records an action on one thing.
func (o *outcome) one(action, target string, err error) error {
	o.action, o.target = action, target
	if err == nil {
		o.Changed = 1
	}
	return err
}

func (h *Handler) actOnJob(ctx context.Context, r *http.Request, o *outcome) error {
	id, err1 := parseID(r.PathValue("id"))
	verb, err2 := parseVerb(r.PathValue("action"))
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	return o.one(verb.Name, "job "+id.String(), h.queue.Apply(ctx, verb.action, id))
}

type named struct {
	Name string `json:"name"` // In the body, as a name may have a slash.
	New  bool   `json:"new"`
}

// namedActions is what can be done to one sort of thing that has a name.
type namedActions struct {
	noun    string
	choices string            // The actions, as a refusal lists them.
	check   func(named) error // Nil if the action itself refuses an unknown name.
	byName  map[string]func(context.Context, string) error
}

func (h *Handler) actOnQueue(ctx context.Context, r *http.Request, o *outcome) error {
	return namedActions{
		noun: "queue", choices: "pause or resume",
		check:  func(body named) error { return h.checkKnown(ctx, queue.Scope{Queue: body.Name}, body.New) },
		byName: map[string]func(context.Context, string) error{"pause": h.queue.Pause, "resume": h.queue.Resume},
	}.act(ctx, r, o)
}

func (h *Handler) checkKnown(ctx context.Context, scope queue.Scope, isNew bool) error {
	if isNew {
		return nil
	}
	err := operate.CheckKnown(ctx, h.queue, scope)
	if errors.Is(err, operate.ErrUnknownName) {
		return fmt.Errorf(`%w; if it has had no job yet, mark it as "new"`, err)
	}
	return err
}

func (h *Handler) actOnRecurring(ctx context.Context, r *http.Request, o *outcome) error {
	run := func(ctx context.Context, name string) error {
		receipt, err := h.queue.RunRecurring(ctx, name)
		o.Job = receipt.ID
		return err
	}
	return namedActions{
		noun: "recurring job", choices: "pause, resume, run or delete",
		byName: map[string]func(context.Context, string) error{
			"pause": h.queue.PauseRecurring, "resume": h.queue.ResumeRecurring, "run": run, "delete": h.queue.DeleteRecurring,
		},
	}.act(ctx, r, o)
}

func (a namedActions) act(ctx context.Context, r *http.Request, o *outcome) error {
	action := r.PathValue("action")
	if a.byName[action] == nil {
		return invalid("%.40q is not an action on a %s. Use %s.", action, a.noun, a.choices)
	}
	body, err := readBody[named](r)
	if err != nil {
		return err
	}
	if body.Name == "" {
		return invalid(`Name the %s, as in {"name": "default"}.`, a.noun)
	}
	if a.check != nil {
		if err := a.check(body); err != nil {
			return err
		}
	}
	return o.one(action, a.noun+" "+body.Name, a.byName[action](ctx, body.Name))
}
