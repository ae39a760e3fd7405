package storetest

import (
	"context"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
)

// lockedJobs reads as a database without snapshots does while an open transaction holds every job's row.
type lockedJobs struct{ driver.Reader }

func (r lockedJobs) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	if len(query.Jobs) > 0 {
		return nil, driver.ErrLocked
	}
	return r.Reader.Read(ctx, prefix, query)
}

func countsDoNotWaitForARunningJobsRow(f *fixture) {
	f.enqueueMany(3)
	f.newPuppet(f.seconds(60)).take()
	observer := f.newNode(queue.Config{Reader: lockedJobs{f.store}})
	f.Equal(queue.Counts{queue.Ready: 2, queue.Running: 1}, observer.counts())
}
