package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// maxEditRequest is the most bytes in the body that edits a payload.
const maxEditRequest = 1 << 20

type payloadRequest struct {
	Payload json.RawMessage `json:"payload"`
	// At is the job's time as the sender saw it. If it is set, a job that has been retried since is left alone.
	At time.Time `json:"at"`
}

// editPayload retries a failed job with another payload. The sender has seen only the redacted one,
// so whatever was hidden in that is put back.
func (h *Handler) editPayload(ctx context.Context, r *http.Request, o *outcome) error {
	body, err := readBody[payloadRequest](r)
	if err != nil {
		return err
	}
	if len(body.Payload) == 0 {
		return invalid(`Give the new "payload".`)
	}
	job, err := h.readJob(ctx, r.PathValue("id"))
	if err != nil {
		return err
	}
	if !body.At.IsZero() && !body.At.Equal(job.At) {
		return &problem{http.StatusConflict, "Nothing was saved, because this job has changed since it was shown. Look at it again."}
	}
	var restored restoration
	payload, err := restored.merge(job.Payload, h.shownPayload(job, job.Payload), body.Payload, nil)
	if err != nil {
		return err
	}
	if restored.isRevealedIn(h.shownPayload(job, payload)) {
		return invalid("Nothing was saved, because after this edit the hidden values would be shown.")
	}
	return o.one("edit", "job "+job.ID.String(), h.queue.RetryWith(ctx, job.ID, payload))
}

// shownPayload returns a payload as the job's page would show it.
func (h *Handler) shownPayload(job *queue.Job, payload json.RawMessage) json.RawMessage {
	standIn := *job
	standIn.Payload, standIn.Flow = slices.Clone(payload), nil
	standIn.Errors, standIn.Logs = slices.Clone(job.Errors), slices.Clone(job.Logs)
	if job.Progress != nil {
		standIn.Progress = new(*job.Progress)
	}
	standIn.Result, standIn.Checkpoint = slices.Clone(job.Result), slices.Clone(job.Checkpoint)
	h.redact(&standIn)
	return standIn.Payload
}

// restoration is the hidden values that an edit has left alone, and that have been put back.
type restoration []restoredValue

type restoredValue struct {
	path  []string        // The names and indexes that lead to it.
	shown json.RawMessage // Nil if it was left out altogether.
}

// merge returns what to store for one value, given how it is stored, how it was shown and how it was edited.
// Each is nil where there is no such value.
func (r *restoration) merge(stored, shown, edited json.RawMessage, path []string) (json.RawMessage, error) {
	if sameJSON(shown, edited) {
		if !sameJSON(stored, shown) {
			*r = append(*r, restoredValue{slices.Clone(path), shown})
		}
		return stored, nil
	}
	storedFields, shownFields, editedFields := fieldsOf(stored), fieldsOf(shown), fieldsOf(edited)
	if storedFields != nil && shownFields != nil && editedFields != nil {
		return r.mergeFields(storedFields, shownFields, editedFields, path)
	}
	hides := !sameJSON(stored, shown)
	storedItems, shownItems, editedItems := itemsOf(stored), itemsOf(shown), itemsOf(edited)
	if hides && shownItems != nil && len(editedItems) > 0 {
		return r.mergeItems(storedItems, shownItems, editedItems, path)
	}
	mask := []byte(redact.Placeholder)
	if bytes.Contains(edited, mask) && !bytes.Contains(stored, mask) {
		return nil, invalid("A value that you have changed or moved has the mask %s in it, which would be stored in place of "+
			"the secret. Leave that value as it was, or type all of it.", mask)
	}
	return edited, nil
}

func (r *restoration) mergeFields(stored, shown, edited map[string]json.RawMessage, path []string) (json.RawMessage, error) {
	names := maps.Clone(stored)
	maps.Copy(names, edited)
	merged := map[string]json.RawMessage{}
	for name := range names {
		value, err := r.merge(stored[name], shown[name], edited[name], append(path, name))
		if err != nil {
			return nil, err
		}
		if value != nil {
			merged[name] = value
		}
	}
	return encodePlainly(merged)
}

// mergeItems merges a list that has something hidden in it. Only its place tells which item a hidden value belongs to.
func (r *restoration) mergeItems(stored, shown, edited []json.RawMessage, path []string) (json.RawMessage, error) {
	reordered := invalid("A list that has hidden values in it must keep its length and its order.")
	if len(stored) != len(shown) || len(edited) != len(shown) {
		return nil, reordered
	}
	merged := make([]json.RawMessage, len(edited))
	for i, item := range edited {
		isItem := func(other json.RawMessage) bool { return sameJSON(other, item) }
		if from := slices.IndexFunc(shown, isItem); from >= 0 && !isItem(shown[i]) && !sameJSON(stored[from], item) {
			return nil, reordered
		}
		value, err := r.merge(stored[i], shown[i], item, append(path, strconv.Itoa(i)))
		if err != nil {
			return nil, err
		}
		merged[i] = value
	}
	return encodePlainly(merged)
}

// isRevealedIn reports whether the new payload, as it will be shown, has more of a restored value than the old one had.
// That happens if the hook decides by a field that the edit has changed.
func (r restoration) isRevealedIn(shown json.RawMessage) bool {
	return slices.ContainsFunc(r, func(restored restoredValue) bool {
		now := valueAt(shown, restored.path)
		return now != nil && !sameJSON(now, restored.shown)
	})
}

func valueAt(document json.RawMessage, path []string) json.RawMessage {
	for _, name := range path {
		items := itemsOf(document)
		document = fieldsOf(document)[name]
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(items) {
			document = items[i]
		}
	}
	return document
}

// fieldsOf returns nil for anything but an object.
func fieldsOf(document json.RawMessage) (fields map[string]json.RawMessage) {
	_ = json.Unmarshal(document, &fields)
	return fields
}

// itemsOf returns nil for anything but a list.
func itemsOf(document json.RawMessage) (items []json.RawMessage) {
	_ = json.Unmarshal(document, &items)
	return items
}

// sameJSON compares two values whatever their spacing, escapes and order of fields. Numbers keep all their digits.
func sameJSON(a, b json.RawMessage) bool {
	decode := func(document json.RawMessage) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(document))
		decoder.UseNumber()
		_ = decoder.Decode(&value) // A missing value decodes as null, and is told from it by its length.
		return value
	}
	return (len(a) == 0) == (len(b) == 0) && reflect.DeepEqual(decode(a), decode(b))
}

// encodePlainly is json.Marshal without its escapes for HTML.
func encodePlainly(value any) (json.RawMessage, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}
