//go:build integration

package browser

import (
	"context"
	"errors"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// The kinds of a site that has no live workers, where jobs change only when the test says so.
const (
	charge  = queue.Kind[string]("charge")
	receipt = queue.Kind[string]("receipt")
)

// newQuietSite returns an empty site without workers, and a browser on it.
func newQuietSite(t *trial) (*site, *tab) {
	s := newSite(t, "")
	return s, newTab(t, s.url)
}

func (s *site) add(specs ...queue.Spec) {
	_, err := s.queue.Enqueue(s.t.Context(), specs...)
	require.NoError(s.t, err)
}

func (s *site) addMany(kind queue.Kind[string], jobs int, payload string, options ...queue.Option) {
	_, err := kind.EnqueueMany(s.t.Context(), s.queue, slices.Repeat([]string{payload}, jobs), options...)
	require.NoError(s.t, err)
}

// runCharges gives each ready charge to the handler.
func (s *site) runCharges(handler func(context.Context, string) error) {
	worker, err := queue.NewWorker(s.queue, queue.WorkerConfig{})
	require.NoError(s.t, err)
	charge.Handle(worker, handler)
	_, err = worker.RunUntilIdle(s.t.Context())
	require.NoError(s.t, err)
}

// failCharges fails each ready charge, with its payload as the error.
func (s *site) failCharges() {
	s.runCharges(func(_ context.Context, text string) error { return work.Permanent(errors.New(text)) })
}

func (s *site) retryAndSucceed(spec queue.Spec) {
	require.NoError(s.t, s.queue.Retry(s.t.Context(), spec.ID()))
	s.runCharges(func(context.Context, string) error { return nil })
}

func (s *site) state(spec queue.Spec) queue.State {
	job, err := s.queue.Job(s.t.Context(), spec.ID())
	require.NoError(s.t, err)
	return job.State
}

func row(spec queue.Spec) string { return "#job-" + spec.ID().String() }

func pageOf(spec queue.Spec) string { return "job?id=" + spec.ID().String() }

// shortID returns as much of a job's id as a list shows.
func shortID(spec queue.Spec) string {
	id := spec.ID().String()
	return id[len(id)-queue.ShortIDLength:]
}
