package storetest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// These cases check that no shape of load holds up other work. They count calls and rows, and not time.
func loadCases() []testCase {
	return []testCase{
		{"ACascadeIsManySmallTransactions", aCascadeIsManySmallTransactions},
		{"KeysAtTheirLimitBlockNothingWhateverTheirShape", keysAtTheirLimitBlockNothingWhateverTheirShape},
		{"KeysWhoseRateIsSpentBlockNothing", keysWhoseRateIsSpentBlockNothing},
		{"ABurstOfDueJobsDelaysNoOther", aBurstOfDueJobsDelaysNoOther},
		{"IdleQueuesDoNotSkewTheWeights", idleQueuesDoNotSkewTheWeights},
		{"WaitersShareOneCheck", waitersShareOneCheck},
		{"LogsHoldUpNoExchange", logsHoldUpNoExchange},
		{"ABacklogOfTicksIsNoOutage", aBacklogOfTicksIsNoOutage},
	}
}

func aCascadeIsManySmallTransactions(f *fixture) {
	const children = 2500
	parent := f.enqueue(1)
	f.enqueueMany(children, queue.WaitFor(queue.OnSuccess, parent))
	largest := 0
	f.store.onWrite(func(change *driver.Change) { largest = max(largest, len(change.Updates)) })
	f.NoError(f.q.Cancel(f.ctx, parent))
	f.Equal(queue.Counts{queue.Cancelled: children + 1}, f.counts())
	f.NoError(f.q.Retry(f.ctx, parent))
	f.Equal(queue.Counts{queue.Ready: 1, queue.Waiting: children}, f.counts())
	f.Equal(1000, largest)
}

func keysAtTheirLimitBlockNothingWhateverTheirShape(f *fixture) {
	const tenants, priorities = 20, 50
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 1})
	var specs []queue.Spec
	for i := range tenants * priorities {
		specs = append(specs, task.Job(0, tenant(strconv.Itoa(i%tenants)), queue.Priority(1+i/tenants)))
	}
	f.submit(specs...)
	p := f.newPuppet(time.Minute, "default", "second")
	f.Len(p.exchange(100), tenants)
	f.True(p.findsNothing())

	f.submit(task.Job(1, tenant("new")), task.Job(2, queue.On("second")))
	reads := p.store.reads.Load()
	f.Equal([]int{1, 2}, f.payloads(p.send(50).Claims))
	f.LessOrEqual(p.store.reads.Load()-reads, int64(2))
}

func keysWhoseRateIsSpentBlockNothing(f *fixture) {
	const tenants = 450
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Rate: 1, Per: time.Hour})
	var specs []queue.Spec
	for i := range 2 * tenants {
		specs = append(specs, task.Job(0, tenant(strconv.Itoa(i%tenants)), queue.Priority(1)))
	}
	f.submit(specs...)
	p := f.newPuppet(time.Minute)
	f.Len(p.exchange(tenants), tenants)
	f.enqueue(1)
	f.Equal([]int{1}, f.payloads(p.exchange(1)))
	f.True(p.findsNothing())

	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{})
	f.Len(p.exchange(tenants), tenants)
}

func aBurstOfDueJobsDelaysNoOther(f *fixture) {
	const burst = 3000
	f.enqueueMany(burst, queue.After(f.seconds(1)))
	f.enqueue(-1, queue.After(f.seconds(1)), queue.Priority(1000))
	f.await(f.enqueue(-2, queue.After(f.seconds(1)), queue.On("quiet")), queue.Ready)
	f.Equal(queue.Counts{queue.Ready: burst + 2}, f.counts(), "jobs that are overdue count in the backlog")
	f.pass(1)
	streams, err := f.q.Streams(f.ctx)
	f.NoError(err)
	f.GreaterOrEqual(streams[0].OldestAge, f.seconds(1))

	p := f.newPuppet(time.Minute, "quiet", "default")
	_, err = p.engine.Promote(f.ctx)
	f.NoError(err)
	f.Equal([]int{-2, -1, 0}, f.payloads(p.send(3).Claims), "one round of upkeep is enough")
}

func idleQueuesDoNotSkewTheWeights(f *fixture) {
	const each, sample = 400, 500
	cfg := queue.WorkerConfig{Slots: 5, Weights: map[string]int{"2": 3}, Lease: time.Minute}
	for n := range 10 {
		cfg.Queues = append(cfg.Queues, strconv.Itoa(n))
	}
	for n := range 3 {
		_, err := task.EnqueueMany(f.ctx, f.q, slices.Repeat([]int{n}, each), queue.On(strconv.Itoa(n)))
		f.NoError(err)
	}
	var runs tally
	f.serve(cfg, runs.handle)
	f.until("enough have started", func() bool { return len(runs.list()) >= sample })
	var starts [3]float64
	for _, n := range runs.list()[:sample] {
		starts[n] += 100.0 / sample
	}
	f.InDeltaSlice([]float64{20, 20, 60}, starts[:], 1.5)
}

func waitersShareOneCheck(f *fixture) {
	const waiters = 300
	ids := f.enqueueMany(waiters, queue.After(time.Hour))
	ended := make(chan error, waiters)
	for _, id := range ids {
		go func() {
			_, err := f.q.Wait(f.ctx, id)
			ended <- err
		}()
	}
	time.Sleep(2 * time.Second) // The checks have slowed down by then.
	before := f.store.reads.Load()
	time.Sleep(time.Second)
	f.Less(f.store.reads.Load()-before, int64(waiters/2))
	f.Empty(ended)

	f.NoError(f.newNode(queue.Config{}).q.Cancel(f.ctx, ids[0]))
	f.NoError(receive(f, ended))
	_, err := f.q.ApplyAll(f.ctx, queue.Cancel, queue.Filter{})
	f.NoError(err)
	for range waiters - 1 {
		f.NoError(receive(f, ended))
	}
}

func logsHoldUpNoExchange(f *fixture) {
	const talkers, quiet = 20, -1 // Their logs are more than a worker keeps waiting.
	ids := f.enqueueMany(talkers)
	logStored, logsMayFlow := make(chan struct{}), make(chan struct{})
	first := sync.OnceFunc(func() { close(logStored) })
	var largest atomic.Int64
	f.store.onWrite(func(change *driver.Change) {
		bytes := 0
		for _, record := range change.Records {
			if record.Type == rules.TypeDetail {
				bytes += len(record.Data)
			}
		}
		if bytes > 0 {
			largest.Store(max(largest.Load(), int64(bytes)))
			first()
			<-logsMayFlow
		}
	})
	var talking sync.WaitGroup
	talking.Add(talkers)
	f.logs.discard.Store(true)
	f.serve(queue.WorkerConfig{Slots: talkers + 1, Lease: time.Minute}, func(ctx context.Context, n int) error {
		if n == quiet {
			return nil
		}
		queue.Log(ctx).Info("hello")
		<-logStored
		for range queue.MaxLogLines {
			queue.Log(ctx).Info(strings.Repeat("x", queue.MaxLogLineSize))
		}
		talking.Done()
		<-ctx.Done()
		return errors.New("stopped")
	})
	talking.Wait()
	f.succeededCleanly(f.enqueue(quiet))

	close(logsMayFlow)
	f.until("a log says what it has lost", func() bool {
		return slices.ContainsFunc(ids, func(id queue.ID) bool {
			return slices.ContainsFunc(f.job(id).Logs, func(line queue.LogLine) bool {
				return strings.Contains(line.Text, "lines were dropped")
			})
		})
	})
	f.Less(largest.Load(), int64(3<<20))
}

func aBacklogOfTicksIsNoOutage(f *fixture) {
	const schedules = 1100 // They take three transactions.
	p := f.newPuppet(time.Minute)
	f.skipAhead(0)
	f.NoError(p.engine.Update(f.ctx, func(u *rules.Unit) error {
		for n := range schedules {
			u.PutSchedule(&rules.Schedule{
				Name: strconv.Itoa(n), Recurrence: rules.Recurrence{Cron: "@yearly", CatchUp: queue.NoCatchUp},
				Kind: "task", Queue: "unserved", Payload: []byte("0"), MaxAttempts: 1, NextAt: u.Now().UTC(),
			})
		}
		return nil
	}))
	rounds := 0
	for more := true; more; rounds++ {
		var err error
		_, more, err = p.engine.Fire(f.ctx)
		f.NoError(err)
		f.skipAhead(6 * time.Second) // A slow database makes the last ticks far too late.
	}
	f.Equal(queue.Counts{queue.Ready: schedules}, f.counts())
	f.LessOrEqual(rounds, 4)
}
