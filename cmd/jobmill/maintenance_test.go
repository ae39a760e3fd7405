package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func TestADatabaseIsBackedUpRestoredAndCompacted(t *testing.T) {
	s, backup := newShell(t), filepath.Join(t.TempDir(), "copy.db")
	s.ok("enqueue", "mail", "1")
	assert.Contains(t, s.ok("backup", backup), "checked the copy")
	assert.Contains(t, s.fails("backup", backup), "is in the way")
	s.ok("enqueue", "mail", "2")
	kept := decode[map[string]string](s, "restore", backup)["kept"]
	assert.Equal(t, 1, s.counts()["ready"])
	assert.Equal(t, 2, decode[map[string]int](s, "stats", "--db", kept)["ready"])
	assert.Contains(t, s.ok("compact"), "Compacted")

	s.queue("")
	assert.Contains(t, s.fails("restore", backup), "stop every worker")
	assert.Contains(t, s.fails("compact"), "--while-in-use")
	s.ok("compact", "--while-in-use")
}

func TestAServerIsPointedToItsOwnTools(t *testing.T) {
	s := newShell(t)
	const postgres, sqlServer = "postgres://app:hunter22@127.0.0.1:1/app", "Server=127.0.0.1,1;Password=hunter22"
	for want, args := range map[string][]string{
		"pg_dump": {"backup", "--db", postgres, "copy.db"}, "RESTORE DATABASE": {"restore", "--db", sqlServer, "copy.db"},
		"VACUUM FULL": {"compact", "--db", postgres}, "the path of a file": {"backup", postgres},
	} {
		refusal := s.fails(args...)
		assert.Contains(t, refusal, want)
		assert.NotContains(t, refusal, "hunter22")
	}
}

func TestAShorterRetentionAsksBeforeJobsAreDeleted(t *testing.T) {
	s := newShell(t)
	monthAgo := sqlitestore.Clock(func() time.Time { return time.Now().Add(-30 * day) })
	store, err := sqlitestore.Open(t.Context(), s.env["JOBMILL_DB"], monthAgo)
	require.NoError(t, err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	require.NoError(t, err)
	s.ok("retention", "cancelled", "forever")
	id, err := queue.ParseID(s.add(q, "old"))
	require.NoError(t, err)
	require.NoError(t, q.Cancel(t.Context(), id))

	assert.Regexp(t, `cancelled +90d +1`, s.ok("retention", "cancelled", "90d"))
	assert.Contains(t, s.fails("retention", "cancelled", "default"), "delete 1 cancelled job older than 7d")
	assert.Regexp(t, `cancelled +90d`, s.ok("retention"))
	assert.Regexp(t, `failed +forever +0\ncancelled +12h`, s.ok("retention", "cancelled", "12h", "--yes"))
}

func TestJSONMasksSecretsUnlessItIsRaw(t *testing.T) {
	s := newShell(t)
	q := s.queue("")
	id := s.add(q, "Server=db;Password=hunter22;", queue.Unique("pwd=hunter22"), queue.LimitKey("db", "pwd=hunter22"))
	assert.NotContains(t, s.ok("keys", "list", "--json"), "hunter22")
	s.failAll(q)
	for _, command := range [][]string{{"jobs", "show", id}, {"jobs", "list"}} {
		assert.NotContains(t, s.ok(append(command, "--json")...), "hunter22")
		assert.Contains(t, s.ok(append(command, "--raw")...), `"payload":"Server=db;Password=hunter22;"`)
	}

	masked := string(decode[queue.Job](s, "jobs", "show", id).Payload)
	assert.Contains(t, s.fails("jobs", "retry", id, "--payload", masked), "--raw")
	s.stdin = strings.NewReader(`"Server=other;Password=hunter22;"`)
	s.ok("jobs", "retry", id, "--payload", "-")
	assert.Contains(t, s.ok("jobs", "show", id), "Server=other;Password=***")
}
