package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// read is one page, API call or command.
type read struct {
	name  string
	do    func() error
	times []time.Duration
}

func (r *read) time() error {
	began := time.Now()
	if err := r.do(); err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	r.times = append(r.times, time.Since(began))
	return nil
}

func pageRead(name, url string) *read {
	return &read{name: name, do: func() error {
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		_, err = io.Copy(io.Discard, response.Body)
		return err
	}}
}

// commandRead runs a process, so its time includes the start and the opening of the database.
func commandRead(name string, command []string) *read {
	return &read{name: name, do: func() error {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	}}
}

// listReads returns every page, API read and read command.
func listReads(ctx context.Context, q *queue.Queue, base, program, db string) ([]*read, error) {
	oldest := func(filter queue.Filter) (*queue.JobPage, error) {
		return q.List(ctx, filter, queue.Page{OldestFirst: true, Size: queue.MaxPage})
	}
	batches, err1 := oldest(queue.Filter{Kind: string(followUp)})
	steps, err2 := oldest(queue.Filter{Kind: string(step)})
	deep, err3 := oldest(queue.Filter{})
	groups, err4 := q.Failures(ctx, 1)
	counts, err5 := q.Counts(ctx)
	flows, err6 := oldest(queue.Filter{Kind: string(longFlow)})
	behind, err7 := q.List(ctx, queue.Filter{LimitKey: "tenant:0", States: []queue.State{queue.Ready}}, queue.Page{})
	if err := errors.Join(err1, err2, err3, err4, err5, err6, err7); err != nil {
		return nil, err
	}
	fmt.Println("stored:", counts)
	ids := strings.NewReplacer("BATCH", batches.Jobs[0].ID.String(), "STEP", steps.Jobs[0].ID.String(),
		"FLOW", flows.Jobs[0].ID.String(), "BEHIND", behind.Jobs[0].ID.String(),
		"FAILED", groups[0].Latest.ID.String(), "GROUP", fmt.Sprint(groups[0].ID), "DEEP", deep.Next.String())
	var reads []*read
	for _, path := range strings.Fields(`/ /?span=7d /failures /queues /kinds /keys /recurring /nodes /settings
		/jobs /jobs?size=200 /jobs?after=DEEP /jobs?state=failed /jobs?state=ready /jobs?state=scheduled
		/jobs?queue=queue-1&kind=kind-1&since=24h /jobs?failure=GROUP /jobs?node=1 /jobs?q=STEP /jobs?q=the-key
		/jobs?failure=GROUP&queue=unserved /jobs?failure=GROUP&batch=BATCH
		/jobs?batch=BATCH /jobs?batch=BATCH&order=oldest /jobs?batch=BATCH&state=failed,expired /jobs?batch=BATCH&queue=unserved
		/job?id=FAILED /job?id=STEP /job?id=BATCH /job?id=FLOW /job?id=BEHIND /jobs?q=tenant:0
		/api/overview /api/jobs /api/jobs/FAILED /api/failures /api/queues /api/kinds /api/keys
		/api/recurring /api/nodes /api/settings
		/api/count?action=delete&state=succeeded /api/count?action=retry&failure=GROUP`) {
		reads = append(reads, pageRead(path, base+ids.Replace(path)))
	}
	for _, command := range []string{
		"stats", "queues list", "recurring list", "nodes", "jobs failures", "jobs show FAILED", "jobs show BATCH",
		"jobs list", "jobs list --json --oldest", "jobs list --state failed --kind kind-0", "jobs list --failure GROUP",
		"jobs list --batch BATCH", "jobs list --until 1m", "jobs list --search STEP",
		"kinds", "keys list", "keys show tenant:0", "jobs why BEHIND", "jobs show FLOW",
	} {
		line := slices.Concat([]string{program}, strings.Fields(ids.Replace(command)), []string{"--db", db})
		reads = append(reads, commandRead("jobmill "+command, line))
	}
	return reads, nil
}
