package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

func TestABlockedKeyLeadsToItsFailedJob(t *testing.T) {
	s, q, receipts := withOrderedMails(t)
	s.failAll(q)
	first, second := receipts[0].ID.String(), receipts[1].ID.String()
	assert.Contains(t, s.ok("keys", "list", "tenant"), "blocked by the failed job "+first)
	assert.Contains(t, s.ok("keys", "show", "tenant:acme"), first+", which is failed")
	assert.Equal(t, 1, decode[operate.Key](s, "keys", "show", "tenant:acme").Behind)
	assert.Contains(t, s.ok("jobs", "why", first), "ended as failed")

	s.ok("kinds", "pause", "mail")
	assert.Regexp(t, `(?s)behind job `+first+`.*its kind is paused.*no worker is running`, s.ok("jobs", "why", second))
	assert.Regexp(t, `mail +1 +0 +0 +0 +1 +1 +100% +- +- +paused; no worker`, s.ok("kinds", "list"))
}

func TestKeysAndKindsAreSteered(t *testing.T) {
	s, q, _ := withOrderedMails(t)
	s.ok("keys", "pause", "tenant")
	assert.Contains(t, s.run("keys", "resume", "tenant:acme").stderr, "whole group is still paused")
	s.ok("keys", "limit", "tenant:acme", "--rate", "5", "--per", "1d")
	s.ok("keys", "breaker", "tenant", "--failures", "3")
	s.ok("kinds", "window", "mail", "--from", "22:00", "--to", "06:00", "--days", "sat-mon,wed")
	key := decode[[]operate.Key](s, "keys", "list")[0]
	assert.Equal(t, operate.Controls{
		Paused: true, Held: "its key is paused", Limit: queue.Limit{Rate: 5, Per: day},
		Breaker: queue.Breaker{Failures: 3, Probe: time.Minute},
		Window: queue.Window{
			From: "22:00", To: "06:00", Days: []time.Weekday{time.Saturday, time.Sunday, time.Monday, time.Wednesday},
		},
	}, key.Controls)

	s.ok("keys", "resume", "tenant")
	s.ok("keys", "breaker", "tenant", "--remove")
	s.ok("kinds", "window", "mail", "--remove")
	settings, err := q.Settings(t.Context())
	require.NoError(t, err)
	assert.Empty(t, settings.Scopes)
}

func TestRefusalsAreInAUsersWords(t *testing.T) {
	s, _, _ := withOrderedMails(t)
	for command, want := range map[string]string{
		"keys pause tenant:":                         "GROUP:KEY",
		"keys show tenant":                           "GROUP:KEY",
		"keys limit tenant --concurrency many":       `--concurrency cannot be "many": give a whole number`,
		"keys limit tenant --concurrency -1":         "--concurrency and --rate must be from 0",
		"keys limit tenant --rate 1 --per 5":         "give a number with a unit",
		"keys breaker tenant --failures 0":           "--failures must be from 1",
		"kinds breaker mail --failures 1 --probe 0s": "--probe must be from 1ms to 31d",
		"kinds window mail --days someday":           "mon-fri",
		"kinds list --since 8d":                      "from 1m to 7d",
		"queues pause default --kind mail":           "name a queue, a --kind",
		"jobs list --state dead":                     "the states are waiting, scheduled, ready",
		"keys breaker tenant":                        "--reset or --remove",
		"keys limit tenant --remove --reset":         "--remove and --reset cannot be given together",
		"retention ready 1h":                         "succeeded, failed, cancelled, expired",
		"retention failed 0s":                        "from 1 second to 100 years",
	} {
		assert.Contains(t, s.fails(strings.Fields(command)...), want)
	}
}
