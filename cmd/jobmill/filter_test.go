package main

import (
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata" // The machine may have no zones.

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
)

func TestExtremeTimesAreRefusedOrHonoured(t *testing.T) {
	s := newShell(t)
	s.add(s.queue(""), "a")
	listed := func(flag string) int { return len(decode[queue.JobPage](s, "jobs", "list", flag).Jobs) }
	for _, past := range []string{"36500d", "876000h", "1970-01-01T00:00:00Z"} {
		assert.Equal(t, []int{1, 0}, []int{listed("--since=" + past), listed("--until=" + past)}, past)
	}
	for _, future := range []string{"-876000h", "9999-12-31T23:59:59Z"} {
		assert.Equal(t, []int{0, 1}, []int{listed("--since=" + future), listed("--until=" + future)}, future)
	}
	for _, beyond := range []string{"-2562047h47m16.854775808s", "2562048h", "999999d", "0001-01-01T00:00:00Z"} {
		assert.Contains(t, s.fails("jobs", "list", "--since="+beyond), "up to 100 years", beyond)
	}
	for _, per := range []string{"0s", "-1s", "1ns", "2562047h"} {
		assert.Contains(t, s.fails("queues", "limit", "default", "--rate=1", "--per="+per), "from 1ms to 31d", per)
	}
	assert.Contains(t, s.fails("stats", "--watch", "--interval=-2562047h"), "at least 10ms")
}

func TestALocalTimeThatTheClocksSkipIsRefused(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	_, err = parseTimeIn("2030-03-10 02:30", zone)
	require.ErrorContains(t, err, "skip")
	for _, text := range []string{"2030-03-10 03:30", "2030-03-10T02:30:00-05:00", "2030-03-10T07:30:00Z"} {
		at, err := parseTimeIn(text, zone)
		require.NoError(t, err)
		assert.Equal(t, time.Date(2030, 3, 10, 7, 30, 0, 0, time.UTC), at.UTC(), text)
	}
}

func TestALongSearchIsCountedToItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newShell(t).queue("")
		_, err := mail.EnqueueMany(t.Context(), q, slices.Repeat([]string{"tea", "rum"}, 300))
		require.NoError(t, err)
		slowly := func(*queue.Job) { time.Sleep(100 * time.Millisecond) }
		c := &change{app: &app{console: newConsole(nil, io.Discard, io.Discard)}, verb: verb{action: queue.Delete}, q: q}
		matches, err := c.countAll(t.Context(), queue.Filter{
			States: []queue.State{queue.Ready}, Text: "tea", Redact: slowly,
		})
		require.NoError(t, err)
		assert.Equal(t, 300, matches)
	})
}
