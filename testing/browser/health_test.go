//go:build integration

package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// These cases check that the overview is green only while the queue is healthy.

const healthy = "Nothing is stuck"

// seesOnly waits until the overview has a concern, and none of the given others.
func (b *tab) seesOnly(concern string, others ...string) {
	b.Helper()
	b.until(`((text) => text.includes(%q) && !new RegExp(%q).test(text))(document.querySelector("#attention").innerText)`,
		concern, strings.Join(append(others, healthy), "|"))
}

func aKilledNodeIsNotHealthy(t *trial) {
	loseANode(t, func(_ *site, node *os.Process) { require.NoError(t, node.Kill()) })
}

func aFrozenNodeIsNotHealthy(t *trial) { loseANode(t, (*site).freeze) }

func loseANode(t *trial, lose func(*site, *os.Process)) {
	s, b := newQuietSite(t)
	job := charge.Job("")
	s.add(job)
	node := s.startNode()
	b.eventually("the job's start", func() bool { return s.state(job) == queue.Running })
	s.serve(queue.WorkerConfig{Name: "web-1"}, succeed)
	b.open("")
	b.sees("#attention", healthy)

	lose(s, node)
	b.eventually("the job's rescue", func() bool { return s.state(job) == queue.Succeeded })
	b.seesOnly("The node web-2 was lost", "web-1")
	b.follow("#attention a", "web-2")
	b.sees("#lost", "web-2")
	b.shootWideAndNarrow("nodes-lost")
	b.open(pageOf(job))
	b.sees("#attempts", `(node "web-2")`)
}

func overdueJobsWithoutAWorkerAreNotHealthy(t *trial) {
	s, b := newQuietSite(t)
	s.add(charge.Job("", queue.After(time.Hour)))
	b.open("")
	b.seesOnly("No worker is running")
	s.addMany(charge, 35, "", queue.After(200*time.Millisecond))
	b.seesOnly("No live worker serves the queue default")
	b.sees("#attention", "35 jobs ready")
}

func aDeletedOrReplacedFileIsNotHealthy(t *trial) {
	for _, fate := range []string{"deleted", "replaced"} {
		t.part(fate, func(t *trial) {
			s, b := newQuietSite(t)
			b.open("")
			b.sees("#attention", healthy)
			if fate == "deleted" {
				require.NoError(t, os.Remove(s.database))
			} else {
				require.NoError(t, os.Rename(s.copyDatabase(), s.database))
			}
			b.sees("#stale", "has been "+fate)
			b.seesOnly("health is unknown")
			b.shootWideAndNarrow("overview-unknown")
			b.open("")
			b.sees("#problem", "restart every process")
			b.allowConsole("503")
		})
	}
}

// copyDatabase returns the path of a copy of the SQLite file as it is now.
func (s *site) copyDatabase() string {
	path := filepath.Join(s.t.TempDir(), "copy.db")
	_, err := s.store.DB().Exec("VACUUM INTO ?", path)
	require.NoError(s.t, err)
	return path
}

func aStoppedServerIsNotHealthy(t *trial) {
	server := env.Cluster(t)
	s := newSiteWith(t, siteConfig{database: server.URL})
	b := newTab(t, s.url)
	b.allowConsole("503")
	b.open("")
	b.sees("#attention", healthy)

	require.NoError(t, server.Stop(t.Context()))
	b.seesOnly("health is unknown")
	b.sees("#stale", "The database did not answer in time")
	require.NoError(t, server.Start(t.Context()))
	b.sees("#attention", healthy)
}

func aLockedDatabaseIsNotBlamedOnANode(t *trial) {
	s, b := newQuietSite(t)
	s.serve(queue.WorkerConfig{Name: "web-1", Lease: shortLease}, succeed)
	b.open("nodes")
	b.sees("tbody", "Live")

	unlock := s.lockDatabase()
	b.eventually("the end of the lease", func() bool {
		nodes, err := s.queue.Nodes(t.Context())
		return err == nil && !nodes[0].Live
	})
	b.open("")
	b.seesOnly("The database is not taking writes", "web-1")
	b.follow("#attention a", "")
	b.sees("tbody", "Locked out")
	b.shootWideAndNarrow("nodes-locked")
	unlock()
	b.sees("tbody", "Live")
}

// newSiteWithStuckReplica returns a site whose replica has stopped following its database.
func newSiteWithStuckReplica(t *trial) *site {
	if !t.postgres {
		return newSiteWith(t, siteConfig{replica: t.openStore(t.newDatabase(), time.Now)})
	}
	primary := env.Cluster(t)
	t.openStore(primary.URL, time.Now) // The replica gets the tables with its first copy.
	replica, err := primary.Replica(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, replica.Remove()) })
	reader, err := pgstore.Open(t.Context(), replica.URL, pgstore.Config{ReadOnly: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, reader.Close()) })
	require.NoError(t, replica.Exec(t.Context(), "SELECT pg_wal_replay_pause()"))
	require.Eventually(t, func() bool {
		var state string
		return reader.DB().QueryRow("SELECT pg_get_wal_replay_pause_state()").Scan(&state) == nil && state == "paused"
	}, patience, glance)
	return newSiteWith(t, siteConfig{database: primary.URL, replica: reader})
}

func aLaggingReplicaIsNamedAndHidesNothing(t *trial) {
	s := newSiteWithStuckReplica(t)
	b := newTab(t, s.url)
	declined := charge.Job("")
	s.add(declined)
	s.serve(queue.WorkerConfig{Name: "web-1", Lease: shortLease}, func(context.Context, string) error {
		return work.Permanent(errors.New("the card was declined"))
	})
	b.open("")
	b.seesOnly("The replica is at least", "silent", "No live worker")
	b.sees("#attention", "the card was declined")

	b.open("jobs?state=failed")
	b.sees("#lag", "Lists and counts come from it")
	b.sees(".empty", "The replica is behind")
	b.shootWideAndNarrow("jobs-lagging")
	b.search(shortID(declined))
	b.sees(row(declined), "Failed")
}

func retriesBehindOtherJobsAreNotHealthy(t *trial) {
	s, b := newQuietSite(t)
	s.addMany(charge, 220, "", queue.After(30*time.Minute))
	s.addMany(charge, 50, "")
	s.serve(queue.WorkerConfig{Slots: 50, Backoff: work.Constant(time.Hour)}, func(ctx context.Context, _ string) error {
		if work.Attempt(ctx) == 1 {
			return errors.New("the bank is down")
		}
		return untilStopped(ctx, "")
	})
	const concern = "At least 50 jobs, up to attempt 1 so far: the bank is down"
	b.eventually("the first attempts", func() bool { return s.count(queue.Scheduled, "charge") == 270 })
	b.open("")
	b.seesOnly(concern)

	retries := queue.Filter{States: []queue.State{queue.Scheduled}, Since: time.Now().Add(45 * time.Minute)}
	_, err := s.queue.ApplyAll(t.Context(), queue.RunNow, retries)
	require.NoError(t, err)
	b.eventually("the second attempts", func() bool { return s.count(queue.Running, "charge") == 50 })
	b.open("")
	b.seesOnly(concern)
}

func failedMailsMakeOneGroup(t *trial) {
	s, b := newQuietSite(t)
	var mails []queue.Spec
	for i := range 260 {
		mails = append(mails, charge.Job("send to "+nameOf(i)+"@example.com: smtp: connection refused"))
	}
	s.add(mails...)
	s.failCharges()
	b.open("")
	b.seesOnly("The kind charge has 260 failed jobs")
	b.open("failures")
	b.sees("#failing-charge", "260 failed")
	assert.Equal(t, []string{"260"}, b.texts("#groups .size"))
	assert.Empty(t, b.texts(".mixed"))
	assert.Equal(t, []string{"Failing kinds", "Failed jobs by cause"}, b.texts("main h2"))
}

// nameOf returns a word without digits that no other number has.
func nameOf(n int) string { return fmt.Sprintf("%c%c", 'a'+n/26, 'a'+n%26) }

func groupsAreByCauseAndSayWhenTheyAreMixed(t *trial) {
	s, b := newQuietSite(t)
	for _, text := range []string{
		"POST https://pay.example/v1/charges: 503", "POST https://pay.example/v1/charges: 402",
		"mssql: error 1205", "mssql: error 2627",
		"dial tcp db1:5432: connection refused", "dial tcp cache2:6379: connection refused",
	} {
		s.addMany(charge, 3, text)
	}
	s.addMany(charge, 2, `the table "orders" is missing`)
	s.addMany(charge, 2, `the table "cards" is missing`)
	s.addMany(charge, 3, "the bank refused with reason 17")
	s.addMany(charge, 3, "the bank refused with reason 51")
	s.failCharges()
	b.open("failures")
	assert.Equal(t, []string{"6", "4", "3", "3", "3", "3", "3", "3"}, b.texts("#groups .size"))
	assert.Len(t, b.texts(".mixed"), 2)
	b.click(".group:nth-child(2) .mixed summary", "Mixed")
	b.sees(".mixed li", `"orders"`)
	b.sees(".mixed li", `"cards"`)
	b.shootWideAndNarrow("failures-mixed")
	b.follow(".group .size", "6")
	b.sees("#of-group", "Mixed")
}

func everyGroupIsOnSomePage(t *trial) {
	const groups = 260
	s, b := newQuietSite(t)
	var jobs []queue.Spec
	for i := range groups {
		jobs = append(jobs, charge.Job("there is no rule for "+nameOf(i)))
	}
	s.add(jobs...)
	s.failCharges()
	b.open("failures")
	b.sees("#failing-charge", "260 failed")
	b.sees("#pager", "Groups 1 to 25 of 260")

	b.open("failures?size=100")
	seen := map[string]int{}
	b.pageThrough(func() {
		for _, text := range b.texts("#groups .error-line") {
			seen[text]++
		}
	})
	assert.Len(t, seen, groups)
	b.sees("#pager", "Groups 201 to 260 of 260")
}
