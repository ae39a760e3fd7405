package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

type read struct {
	name, url string
	times     []time.Duration
}

func (r *read) time() error {
	began := time.Now()
	response, err := http.Get(r.url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(err, fmt.Errorf("%s answered %s", r.name, response.Status))
	}
	r.times = append(r.times, time.Since(began))
	return nil
}

// listReads returns every page and API read.
func listReads(ctx context.Context, q *queue.Queue, base string) ([]*read, error) {
	oldest := func(filter queue.Filter) (*queue.JobPage, error) {
		return q.List(ctx, filter, queue.Page{OldestFirst: true, Size: queue.MaxPage})
	}
	batches, err1 := oldest(queue.Filter{Kind: string(followUp)})
	steps, err2 := oldest(queue.Filter{Kind: string(step)})
	deep, err3 := oldest(queue.Filter{})
	groups, err4 := q.Failures(ctx, 1)
	counts, err5 := q.Counts(ctx)
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return nil, err
	}
	fmt.Println("stored:", counts)
	ids := strings.NewReplacer("BATCH", batches.Jobs[0].ID.String(), "STEP", steps.Jobs[0].ID.String(), "FAILED", groups[0].Latest.ID.String(),
		"GROUP", fmt.Sprint(groups[0].ID), "DEEP", deep.Next.String())
	var reads []*read
	for _, path := range strings.Fields(`/ /?span=7d /failures /queues /recurring /nodes /settings
		/jobs /jobs?size=200 /jobs?after=DEEP /jobs?state=failed /jobs?state=ready /jobs?state=scheduled
		/jobs?queue=queue-1&kind=kind-1&since=24h /jobs?failure=GROUP /jobs?batch=BATCH /jobs?node=1 /jobs?q=STEP /jobs?q=the-key
		/job?id=FAILED /job?id=STEP /job?id=BATCH
		/api/overview /api/jobs /api/jobs/FAILED /api/failures /api/queues /api/recurring /api/nodes /api/settings
		/api/count?action=delete&state=succeeded /api/count?action=retry&failure=GROUP`) {
		reads = append(reads, &read{name: path, url: base + ids.Replace(path)})
	}
	return reads, nil
}
