package pgstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// writeParameters is the number of parameters of the function in sql/write.sql.
const writeParameters = 80

// mergeAllEvery is how often a write merges even the old rows of its lanes and tallies.
const mergeAllEvery = time.Second

// mergeTalliesEvery is how many writes share the cost of one merge of their tallies.
const mergeTalliesEvery = 8

func (s *Store) write(ctx context.Context, send sender, prefix string, change *driver.Change, inCaller bool) (*driver.Written, error) {
	if s.cfg.ReadOnly {
		return nil, errReadOnly
	}
	takes := slices.ContainsFunc(change.Lanes, func(lane driver.LaneChange) bool { return lane.Take > 0 })
	mergeTaken := takes && s.lanesRead.Swap(false) // It costs no more than that read did.
	mergeAll := s.mergeAllIsDue()
	mergeTallies := mergeAll || rand.IntN(mergeTalliesEvery) == 0
	args := slices.Concat(
		[]any{prefix, int64(change.Version), FormatVersion, s.skew(), inCaller, mergeTallies, mergeAll, mergeTaken},
		workerArgs(change.Worker), versionArgs(change.Pins), versionArgs(change.Deletes), jobArgs(change),
		clearArgs(change.Clears), recordArgs(change.Records), placesArgs(change.Leaving), placesArgs(change.Joining),
		laneArgs(change.Lanes), tallyArgs(change),
	)

	written := &driver.Written{}
	var outcome string
	var lane int
	var job driver.Job
	fields := append([]any{(*text)(&outcome), number(&written.Now), number(&lane)}, jobFields(&job)...)
	err := send(ctx, []statement{{sql: s.sql.write, args: args, fields: fields, visit: func() {
		if outcome == "" {
			written.Taken = append(written.Taken, driver.Taken{Lane: lane, Job: new(job)})
		}
	}}})
	switch {
	case err != nil:
		return nil, err
	case outcome == "conflict":
		return nil, driver.ErrConflict
	case outcome == "locked":
		return nil, driver.ErrLocked
	case outcome == "format":
		return nil, fmt.Errorf("%w: %w; upgrade the program", driver.ErrUnusable, driver.ErrFormatTooNew)
	}
	return written, nil
}

func (s *Store) mergeAllIsDue() bool {
	now, last := time.Since(s.openedAt), s.mergedAllAt.Load()
	return (last == 0 || now-time.Duration(last) >= mergeAllEvery) && s.mergedAllAt.CompareAndSwap(last, int64(now))
}

// addsJobs reports whether a change may give a worker in another process something to do.
func addsJobs(change *driver.Change) bool {
	return slices.ContainsFunc(change.Lanes, func(lane driver.LaneChange) bool { return lane.Added > 0 && lane.Wake != driver.Never })
}
