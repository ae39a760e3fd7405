package queue

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

// Name returns the kind's name without its version, as filters and scopes take it.
func (k Kind[T]) Name() string {
	name, _ := k.split()
	return name
}

// split returns a kind's name and its version, which is 1 unless it has one. A bad version stays in
// the name, which is then refused.
func (k Kind[T]) split() (name string, version int) {
	name, number, found := strings.Cut(string(k), "@")
	if !found {
		return name, 1
	}
	version, err := strconv.Atoi(number)
	if err != nil || version < 1 {
		return string(k), 1
	}
	return name, version
}

// upgrade turns the JSON of one version of a payload into that of the next.
type upgrade func(h *handling, data []byte) ([]byte, error)

// Upgrade gives a handler the step from one version of its payload to the next. A kind that has no version in
// its name is at version 1.
//
// A worker runs the steps that a stored job needs before each attempt, and the stored payload stays as it is.
// A job that is too old for its steps fails. One of a newer version is put back for a newer worker, at no attempt's cost.
func Upgrade[Old, New any](from int, step func(Old) (New, error)) HandleOption {
	return func(h *handling) {
		h.upgrades[from] = func(h *handling, data []byte) ([]byte, error) {
			old, err := decodeJSON[Old](h, data)
			if err != nil {
				return nil, err
			}
			upgraded, err := step(old)
			if err != nil {
				return nil, fmt.Errorf("upgrade the payload from version %d: %w", from, err)
			}
			return encode(upgraded)
		}
	}
}

// Strict fails a job whose payload has a field that its type lacks, as after a rename. Without it, the field is ignored.
func Strict() HandleOption { return func(h *handling) { h.strict = true } }

func (h *handling) checkUpgrades(version int) error {
	for from := range h.upgrades {
		if from < 1 || from >= version {
			return fmt.Errorf(`it has an upgrade from version %d, and the kind is at version %d; raise that, as in "mail@2"`,
				from, version)
		}
		if from+1 < version && h.upgrades[from+1] == nil {
			return fmt.Errorf("it has no upgrade from version %d; add one", from+1)
		}
	}
	return nil
}

// newerPayloadDelay is how long a job of a newer version waits before a worker looks at it again.
const newerPayloadDelay = 5 * time.Second

// decodePayload returns a job's payload in the given version, or the error that its attempt ends with.
func decodePayload[T any](h *handling, version int, job *driver.Job) (payload T, err error) {
	data, stored := job.Payload, max(rules.DecodeMeta(job.Meta).Version, 1)
	if stored > version {
		return payload, work.Snooze(newerPayloadDelay)
	}
	for from := stored; from < version; from++ {
		step := h.upgrades[from]
		if step == nil {
			const advice = "give the handler a queue.Upgrade from version %d, and retry the job"
			return payload, work.Permanent(fmt.Errorf("the payload has version %d, and the handler takes %d; "+advice,
				stored, version, from))
		}
		data, err = step(h, data)
		if err != nil {
			return payload, err
		}
	}
	return decodeJSON[T](h, data)
}

func decodeJSON[T any](h *handling, data []byte) (value T, err error) {
	if h.strict {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&value)
	} else {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		err = work.Permanent(fmt.Errorf("the payload does not decode into %T: %w", value, err))
	}
	return value, err
}

// RetryWith gives a Failed job another payload, in the version of the one that it has, and retries it.
// Its errors are those of [Queue.Apply].
func (q *Queue) RetryWith(ctx context.Context, id ID, payload json.RawMessage) error {
	data, err := encode(payload)
	if err := cmp.Or(err, checkSize("payload", data, q.cfg.MaxPayload), mayWrite(ctx)); err != nil {
		return failed("retry job "+id.String(), err)
	}
	jobs, _, err := q.engine.Present(ctx, q.engine.Store, []ID{id}, true)
	before := jobs[id]
	if before == nil {
		return failed("retry job "+id.String(), cmp.Or(err, ErrNotFound))
	}
	err = q.engine.Update(ctx, func(u *rules.Unit) error {
		err := u.Act(rules.Retry, []State{Failed}, Retry.target(before))
		if err == nil {
			u.FinishRetries()
			u.Rewrite(id, before.Meta, data)
		}
		return err
	})
	if errors.Is(err, ErrWrongState) && before.State != Failed {
		err = fmt.Errorf("%w: it is %v, and only a failed job's payload can be edited", ErrWrongState, before.State)
	}
	return failed("retry job "+id.String(), err)
}
