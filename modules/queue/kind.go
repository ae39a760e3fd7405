package queue

import (
	"context"
	"database/sql"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Kind names a type of job whose payload is a T, stored as JSON:
//
//	const SendMail = queue.Kind[Mail]("mail")
//
// The name is stored with each job. It has up to 100 ASCII letters, digits and any of "_-.:/".
// It may end in the version of the payload, as in "mail@2", which is no part of the name. See [Upgrade].
type Kind[T any] string

// Enqueue stores one job, and returns once it is on disk.
// An [*OutcomeUnknownError] means that it may be stored; after any other error it is not.
func (k Kind[T]) Enqueue(ctx context.Context, q *Queue, payload T, options ...Option) (Receipt, error) {
	return only(q.Enqueue(ctx, k.Job(payload, options...)))
}

// EnqueueMany stores one job for each payload, all or none, with the same options.
func (k Kind[T]) EnqueueMany(ctx context.Context, q *Queue, payloads []T, options ...Option) ([]Receipt, error) {
	if err := checkEnqueueSize(len(payloads), 0); err != nil {
		return nil, err
	}
	specs, bytes := make([]Spec, len(payloads)), 0
	for i, payload := range payloads {
		specs[i] = k.Job(payload, options...)
		bytes += len(specs[i].job.Payload)
		if err := checkEnqueueSize(len(specs), bytes); err != nil {
			return nil, err
		}
	}
	return q.Enqueue(ctx, specs...)
}

// EnqueueTx stores one job inside tx, which must be on the queue's database.
// The job exists if and when tx commits.
func (k Kind[T]) EnqueueTx(ctx context.Context, q *Queue, tx *sql.Tx, payload T, options ...Option) (Receipt, error) {
	return only(q.EnqueueTx(ctx, tx, k.Job(payload, options...)))
}

// Job describes a job without storing it. Pass it to [Queue.Enqueue], alone or with jobs of
// other kinds and options. That call reports a payload that does not encode.
func (k Kind[T]) Job(payload T, options ...Option) Spec {
	name, version := k.split()
	spec := Spec{job: rules.NewJob{ID: NewID(), Kind: name, Queue: DefaultQueue}}
	if version > 1 {
		spec.job.Meta = rules.Meta{Version: version}.Encode()
	}
	spec.job.Payload, spec.err = encode(payload)
	for _, option := range options {
		option(&spec)
	}
	return spec
}

func only(receipts []Receipt, err error) (Receipt, error) {
	if err != nil {
		return Receipt{}, err
	}
	return receipts[0], nil
}
