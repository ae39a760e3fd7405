package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue/operate"
)

// notes returns the stderr of a command that succeeds.
func (s *shell) notes(command string) string {
	s.Helper()
	r := s.run(strings.Fields(command)...)
	require.Zero(s, r.code, "%s: %s", command, r.stderr)
	return r.stderr
}

func TestAChangeThatFreesNothingNamesTheCommandThatDoes(t *testing.T) {
	s, q, receipts := withOrderedMails(t)
	first, second := receipts[0].ID.String(), receipts[1].ID.String()
	s.ok("keys", "breaker", "tenant", "--failures", "1", "--probe", "1h")
	s.failAll(q)
	assert.Contains(t, s.notes("keys resume tenant:acme"), "jobmill jobs retry "+first)
	assert.Contains(t, s.notes("jobs run "+second), "jobmill jobs cancel "+first)

	const reset = "keys breaker --reset tenant:acme"
	for _, command := range []string{
		"jobs retry " + first, "jobs run " + first, "jobs run --kind mail --yes", "keys resume tenant:acme", "keys resume tenant",
		"keys breaker tenant:acme --remove", "keys limit tenant:acme --remove", "queues resume default", "kinds window mail --remove",
	} {
		assert.Regexp(t, `(?s)still held back.*breaker open.*jobmill `+reset+"\n", s.notes(command), command)
	}
	assert.Contains(t, s.ok("jobs", "why", first), reset)
	assert.Equal(t, "Made ready 0 jobs.\n", s.ok("jobs", "run", first))
	assert.Contains(t, s.notes("jobs run "+first), "is ready already")

	assert.Empty(t, s.notes(reset))
	key := decode[operate.Key](s, "keys", "show", "tenant:acme")
	assert.Empty(t, key.Held)
	assert.Equal(t, 1, key.Breaker.Failures, "the breaker stays set")
	assert.Contains(t, s.ok(strings.Fields(reset)...), "No breaker was open")
}

func TestBreakersOfGroupsKindsAndQueuesAreReset(t *testing.T) {
	for _, scope := range [][2]string{{"keys", "tenant"}, {"kinds", "mail"}, {"queues", "default"}} {
		s, q, receipts := withOrderedMails(t)
		s.ok(scope[0], "breaker", scope[1], "--failures", "1", "--probe", "1h")
		s.failAll(q)
		assert.Contains(t, s.notes("jobs retry "+receipts[0].ID.String()), "jobmill "+scope[0]+" breaker --reset "+scope[1])
		assert.Equal(t, map[string]int{"closed": 1}, decode[map[string]int](s, scope[0], "breaker", scope[1], "--reset"))
		assert.Empty(t, s.notes("keys resume tenant:acme"))
	}
}

func TestEachPauseAndWindowHasItsCommand(t *testing.T) {
	s, q, _ := withOrderedMails(t)
	now, err := q.Now(t.Context())
	require.NoError(t, err)
	s.ok("kinds", "window", "mail", "--days", now.UTC().AddDate(0, 0, 3).Weekday().String())
	s.ok("keys", "pause", "tenant")
	s.ok("keys", "pause", "tenant:acme")
	assert.Regexp(t, `(?s)kinds window --remove mail\n.*keys resume tenant:acme\n.*keys resume tenant\n`, s.notes("queues resume default"))
}

func TestAnOrderedJobFromTheCommandWaitsForItsTurn(t *testing.T) {
	s, q, receipts := withOrderedMails(t)
	s.failAll(q)
	id := strings.TrimSpace(s.ok("enqueue", "mail", `"third"`, "--ordered", "tenant:acme"))
	assert.Contains(t, s.ok("jobs", "why", id), "behind job "+receipts[0].ID.String())
	assert.Contains(t, s.notes("enqueue mail 4 --limit-key tenant:acme"), "--ordered")
	assert.Empty(t, s.notes("enqueue mail 5 --limit-key tenant:other"))
	assert.Contains(t, s.fails("enqueue", "mail", "6", "--ordered", "a:b", "--limit-key", "a:b"), "cannot be given together")
	assert.Contains(t, s.fails("enqueue", "mail", "7", "--ordered", "tenant"), "GROUP:KEY")
	assert.Contains(t, s.fails("enqueue", "mail", "8", "--skip-if-failed"), "needs --ordered")

	s.stdin = strings.NewReader("\"a\"\n\"b\"\n")
	s.ok("enqueue", "mail", "--ordered", "tenant:lenient", "--skip-if-failed")
	assert.Equal(t, 1, decode[operate.Key](s, "keys", "show", "tenant:lenient").Behind)
	s.failAll(q)
	assert.Zero(t, decode[operate.Key](s, "keys", "show", "tenant:lenient").Ready)
}
