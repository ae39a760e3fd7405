package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/mail"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

const maxBodyBytes, maxEmailBytes = 4 << 10, 254

// desk is the sign-up's HTTP endpoints.
type desk struct {
	queue     *queue.Queue
	telemetry work.Telemetry
}

func newDesk(q *queue.Queue, telemetry work.Telemetry) *desk { return &desk{q, telemetry} }

// badRequest says what to send instead.
type badRequest string

func (e badRequest) Error() string { return string(e) }

func (d *desk) routes() func(*http.ServeMux) {
	return func(mux *http.ServeMux) {
		mux.Handle("POST /signups", d.serve(http.StatusAccepted, d.begin))
		mux.Handle("GET /signups/{id}", d.serve(http.StatusOK, d.status))
		mux.Handle("POST /signups/{id}/confirm", d.serve(http.StatusAccepted, d.confirm))
		mux.Handle("POST /signups/{id}/cancel", d.serve(http.StatusAccepted, d.cancel))
	}
}

type answer map[string]any

func (d *desk) serve(status int, endpoint func(*http.Request) (answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		body, err := endpoint(r)
		code := status
		switch _, bad := errors.AsType[badRequest](err); {
		case bad:
			code, body = http.StatusBadRequest, answer{"error": err.Error()}
		case errors.Is(err, queue.ErrNotFound):
			code, body = http.StatusNotFound, answer{"error": "there is no such sign-up"}
		case errors.Is(err, flow.ErrTooLate), errors.Is(err, queue.ErrWrongState):
			code, body = http.StatusGone, answer{"error": "that sign-up is over; start a new one"}
		case err != nil:
			d.telemetry.Log().ErrorContext(r.Context(), "a request failed", d.telemetry.ErrorAttr(err))
			code, body = http.StatusServiceUnavailable, answer{
				"error": "the database did not answer; send the request again",
			}
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(body) // It fails only when the client has gone.
	}
}

func (d *desk) begin(r *http.Request) (answer, error) {
	var user User
	err := json.NewDecoder(r.Body).Decode(&user)
	address, invalid := mail.ParseAddress(user.Email)
	if err != nil || invalid != nil || len(user.Email) > maxEmailBytes {
		return nil, badRequest(`send an address, like {"Email": "ada@example.com"}`)
	}
	receipt, err := signUp.Enqueue(r.Context(), d.queue, User{Email: address.Address}, queue.Unique(address.Address))
	return answer{"id": receipt.ID}, err
}

// job returns the sign-up that a request's path names.
func (d *desk) job(r *http.Request) (*queue.Job, error) {
	id, err := queue.ParseID(r.PathValue("id"))
	if err != nil {
		return nil, queue.ErrNotFound
	}
	return d.queue.Job(r.Context(), id)
}

func (d *desk) status(r *http.Request) (answer, error) {
	job, err := d.job(r)
	if err != nil {
		return nil, err
	}
	status := answer{"state": job.State, "result": job.Result}
	if job.Flow != nil && !job.State.Finished() {
		status["waits_for"] = job.Flow.WaitsFor()
	}
	return status, nil
}

func (d *desk) confirm(r *http.Request) (answer, error) {
	var plan Plan
	if json.NewDecoder(r.Body).Decode(&plan) != nil || plan.cents() == 0 {
		return nil, badRequest(`send a plan: {"Name": "basic"} or {"Name": "pro"}`)
	}
	job, err := d.job(r)
	if err != nil {
		return nil, err
	}
	return answer{"id": job.ID}, flow.Signal(r.Context(), d.queue, job.ID, "confirmed", plan, flow.Once("confirmation"))
}

func (d *desk) cancel(r *http.Request) (answer, error) {
	job, err := d.job(r)
	if err != nil {
		return nil, err
	}
	return answer{"id": job.ID}, d.queue.Cancel(r.Context(), job.ID)
}
