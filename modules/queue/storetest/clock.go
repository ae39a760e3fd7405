package storetest

import (
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

const year = 365 * day

func clockCases() []testCase {
	return []testCase{
		{"AClockThatWasAheadStallsNothing", aClockThatWasAheadStallsNothing},
		{"RegisteringMendsATickFromAWrongClock", registeringMendsATickFromAWrongClock},
		{"ALeaseFromAWrongClockRunsOut", aLeaseFromAWrongClockRunsOut},
		{"AReleasedJobHasNotWaitedWhileItRan", aReleasedJobHasNotWaitedWhileItRan},
	}
}

func aClockThatWasAheadStallsNothing(f *fixture) {
	const ticking, delayed, retried, rated, gated, fixed = 1, 2, 3, 4, 5, 6
	f.recur("minutely", queue.Recurrence{Cron: "@every 1m"}, ticking)
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Rate: 1, Per: time.Minute})
	f.skipAhead(year)
	f.enqueue(retried)
	p := f.newPuppet(time.Minute)
	p.exchange(0, rules.Outcome{Claim: p.take(), State: queue.Scheduled, Delay: time.Minute, Error: "once"})
	f.enqueue(gated, queue.WaitFor(queue.OnSuccess, f.enqueue(delayed, queue.After(time.Minute))), queue.After(time.Minute))
	f.enqueue(0, tenant("a"))
	f.enqueue(rated, tenant("a"))
	f.enqueue(fixed, queue.At(time.Now().Add(2*year)))
	f.workOff(new(tally).handle)

	f.skipAhead(-year)
	var runs tally
	for range 3 {
		f.workOff(runs.handle)
		f.skipAhead(time.Minute)
	}
	f.ElementsMatch([]int{ticking, ticking, delayed, retried, rated, gated}, runs.list())
	f.awaitLog("clock has been ahead")
}

func registeringMendsATickFromAWrongClock(f *fixture) {
	f.skipAhead(year)
	f.recur("minutely", queue.Recurrence{Cron: "* * * * *"}, 1)
	f.skipAhead(-year)
	f.recur("minutely", queue.Recurrence{Cron: "* * * * *"}, 1)
	f.WithinDuration(time.Now(), f.recurring("minutely").NextAt, 2*time.Minute)
}

func aLeaseFromAWrongClockRunsOut(f *fixture) {
	id := f.enqueue(1)
	f.skipAhead(year)
	f.newPuppet(f.seconds(3)).take()
	f.skipAhead(-year)
	f.serve(queue.WorkerConfig{}, new(tally).handle)
	f.Equal(1, f.await(id, queue.Succeeded).Crashes)
}

func aReleasedJobHasNotWaitedWhileItRan(f *fixture) {
	f.enqueue(1)
	p := f.newPuppet(day)
	claim := p.take()
	f.skipAhead(time.Hour)
	p.exchange(0, rules.Outcome{Claim: claim, State: queue.Ready, Refund: true})
	streams, err := f.q.Streams(f.ctx)
	f.NoError(err)
	f.Less(streams[0].OldestAge, time.Minute)
	f.Less(p.take().Waited(), time.Minute)
}
