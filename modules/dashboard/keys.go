package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work/redact"
)

type keysView struct {
	operate.KeyList
	Total int `json:"total"` // How many keys were found. The list has the first MaxPage.

	settings *queue.Settings
}

// HasOwnPause reports whether a key is paused by itself, and not only with its whole group.
func (v *keysView) HasOwnPause(key queue.Scope) bool {
	return slices.ContainsFunc(v.settings.Scopes, func(set queue.ScopeSettings) bool { return set.Scope == key && set.Paused })
}

func (h *Handler) keys(ctx context.Context, query url.Values) (any, error) {
	within := queue.Scope{Group: query.Get("group"), Key: query.Get("key")}
	if within.Key != "" && within.Group == "" {
		return nil, invalid("To look for a key, give its group too.")
	}
	list, keysErr := operate.Keys(ctx, h.queue, within)
	settings, settingsErr := h.queue.Settings(ctx)
	if err := cmp.Or(keysErr, settingsErr); err != nil {
		return nil, err
	}
	v := &keysView{KeyList: *list, Total: len(list.Keys), settings: settings}
	v.Keys = firstOf(v.Keys, MaxPage)
	for i, key := range v.Keys {
		if !h.hidesKey(key) {
			continue
		}
		if within.Key != "" { // Its backlog would confirm a guess at what is hidden.
			return &keysView{KeyList: operate.KeyList{Keys: []operate.Key{}}}, nil
		}
		v.Keys[i].Scope.Key = redact.Placeholder
	}
	return v, nil
}

// hidesKey reports whether redaction would change the key in a job of any of its kinds.
func (h *Handler) hidesKey(key operate.Key) bool {
	kinds := key.Kinds
	if len(kinds) == 0 {
		kinds = []string{""}
	}
	return slices.ContainsFunc(kinds, func(kind string) bool {
		standIn := &queue.Job{Kind: kind, LimitKey: key.Name()}
		h.redact(standIn)
		return standIn.LimitKey != key.Name()
	})
}

type scopeRequest struct {
	Scope queue.Scope `json:"scope"`
	New   bool        `json:"new"`
}

// actOnScope changes what applies to a queue, a kind, a group of keys or one key.
func (h *Handler) actOnScope(ctx context.Context, r *http.Request, o *outcome) error {
	action := r.PathValue("action")
	change := map[string]func(context.Context, queue.Scope) error{
		"pause": h.queue.PauseScope, "resume": h.queue.ResumeScope, "reset-limit": h.queue.ResetLimit,
		"reset-breaker": func(ctx context.Context, scope queue.Scope) error { return operate.ResetBreaker(ctx, h.queue, scope) },
	}[action]
	if change == nil {
		return invalid("%.40q is not an action on a scope. Use pause, resume, reset-breaker or reset-limit.", action)
	}
	body, err := readBody[scopeRequest](r)
	if err != nil {
		return err
	}
	if err := checkScope(body.Scope); err != nil {
		return err
	}
	if err := h.checkKnown(ctx, body.Scope, body.New); err != nil {
		return err
	}
	return o.one(action, body.Scope.String(), change(ctx, body.Scope))
}

func checkScope(scope queue.Scope) error {
	sorts := []queue.Scope{{Queue: scope.Queue}, {Kind: scope.Kind}, {Group: scope.Group, Key: scope.Key}}
	if scope.Queue+scope.Kind+scope.Group == "" || !slices.Contains(sorts, scope) {
		return invalid("Name one queue, one kind, or one group with or without a key.")
	}
	return nil
}

func (h *Handler) skipJob(ctx context.Context, r *http.Request, o *outcome) error {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return err
	}
	return o.one("skip", "job "+id.String(), operate.Skip(ctx, h.queue, id))
}
