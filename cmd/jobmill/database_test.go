package main

import (
	"bufio"
	"database/sql"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func TestOnlyEnqueueAndMigrateCreateAQueue(t *testing.T) {
	s := newShell(t)
	path := s.env["JOBMILL_DB"]
	commands := []string{
		"stats", "nodes", "jobs list", "jobs failures", "jobs delete --state failed --yes", "queues list",
		"queues pause default --new",
		"recurring list", "bench", "dashboard --listen 127.0.0.1:0",
	}
	for _, command := range commands {
		assert.Contains(t, s.fails(strings.Fields(command)...), "there is no file "+path)
	}
	s.fails("enqueue", "mail", "{")
	s.ok("migrate", "--print")
	s.ok("__complete", "queues", "pause", "")
	require.NoFileExists(t, path)

	require.NoError(t, os.WriteFile(path, nil, 0o600))
	for _, command := range commands {
		assert.Contains(t, s.fails(strings.Fields(command)...), "jobmill migrate")
	}
	assert.Contains(t, s.run("enqueue", "mail", "1").stderr, "Created a queue")
	assert.Empty(t, s.run("enqueue", "mail", "1").stderr)

	s = newShell(t)
	assert.Equal(t, true, decode[map[string]any](s, "migrate")["changed"])
	assert.Equal(t, false, decode[map[string]any](s, "migrate")["changed"])
}

func TestPrintedMigrationMakesAWorkingQueue(t *testing.T) {
	s := newShell(t)
	helper, err := sqlitestore.Open(t.Context(), s.env["JOBMILL_DB"])
	require.NoError(t, err)
	defer helper.Close()
	runScript := func(db *sql.DB, script string) {
		_, err := db.Exec(script)
		require.NoError(t, err)
	}
	var drops string
	require.NoError(t, helper.DB().QueryRow(`SELECT group_concat('DROP ' || type || ' ' || name, ';') FROM sqlite_schema
			WHERE type IN ('table', 'view') AND name LIKE 'jobmill%'`).Scan(&drops))
	runScript(helper.DB(), drops)
	s.fails("stats")
	runScript(helper.DB(), s.ok("migrate", "--print"))
	assert.Empty(t, s.run("enqueue", "mail", "1").stderr)
	assert.Equal(t, 1, s.counts()["ready"])

	assert.Contains(t, s.ok("migrate", "--print", "--db", "", "--schema", "billing"), "[billing]")
}

func TestStats(t *testing.T) {
	s := newShell(t)
	q := s.queue("")
	s.add(q, "a")
	assert.Equal(t, map[string]int{
		"waiting": 0, "scheduled": 0, "ready": 1, "running": 0, "succeeded": 0, "failed": 0, "cancelled": 0, "expired": 0,
	}, s.counts())
	assert.Contains(t, s.ok("stats"), "no worker for mail")

	stdout, stop := s.start(io.Discard, "stats", "--watch", "--json", "--interval", "10ms")
	lines := bufio.NewScanner(stdout)
	require.True(t, lines.Scan())
	assert.Contains(t, lines.Text(), `"ready":1`)
	s.add(q, "b")
	for !strings.Contains(lines.Text(), `"ready":2`) {
		require.True(t, lines.Scan())
	}
	assert.Zero(t, stop())
}

func TestAWrongPrefixIsPointedOut(t *testing.T) {
	s := newShell(t)
	s.add(s.queue("billing"), "a")
	assert.Contains(t, s.run("stats", "--json").stderr, `also has "billing"`)
	s.env["JOBMILL_PREFIX"] = "billing"
	assert.Empty(t, s.run("stats").stderr)
	assert.Equal(t, 1, s.counts()["ready"])
	assert.Contains(t, s.run("stats", "--prefix", "").stderr, `also has "billing"`)
}

func TestBenchLeavesOtherJobsAlone(t *testing.T) {
	s := newShell(t)
	s.add(s.queue(""), "of the kind that the benchmark runs")
	own := s.queue(queuebench.Prefix)
	s.add(own, "left by a benchmark that was killed")
	before := s.counts()
	assert.Positive(t, decode[queuebench.Figures](s, "bench", "--jobs", "100").Drain)
	assert.Equal(t, before, s.counts())
	left, _, err := own.Count(t.Context(), queue.Filter{})
	require.NoError(t, err)
	assert.Zero(t, left)
}

func TestAConnectionStringIsNeverShown(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	closed := strings.Replace(listener.Addr().String(), ":", ",", 1)
	require.NoError(t, listener.Close())
	db := "Server=" + closed + ";Encrypt=maybe;User ID=app;Password=hunter2-secret"

	s := newShell(t)
	t.Chdir(filepath.Dir(s.env["JOBMILL_DB"]))
	s.env["JOBMILL_DB"] = db
	for _, args := range [][]string{
		{"stats"}, {"stats", "--help"}, {"migrate"}, {"migrate", "--print"}, {"enqueue", "mail", "1"}, {"jobs", db}, {db},
		{"jobs", "list", "--limit", db}, append([]string{"stats", "--db"}, strings.Fields(db)...),
	} {
		r := s.run(args...)
		assert.NotEmpty(t, r.out+r.stderr)
		assert.NotContains(t, r.out+r.stderr, "hunter2", args)
	}
	assert.Contains(t, s.fails("stats"), "Encrypt must be one of")
	files, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Empty(t, files)
}

func TestMistakesInTheCommandLine(t *testing.T) {
	s := newShell(t)
	s.add(s.queue(""), "a")
	for command, want := range map[string]string{
		"jobs lsit --db x":         `did you mean "jobmill jobs list"`,
		"stast":                    "stats",
		"stats --nope":             "jobmill stats --help",
		"stats --db=":              "JOBMILL_DB",
		"stats --schema x":         "is for PostgreSQL and SQL Server",
		"stats -w --interval 0s":   "at least 10ms",
		"jobs show":                "argument is missing",
		"jobs show 12":             "not a job's id",
		"jobs list --state broken": "broken",
		"jobs list --since monday": "how long ago",
		"jobs list --failure 1x":   "as it is listed",
		"jobs list --limit 0":      "from 1 to 1,000",
		"bench --jobs -1":          "at least 1",
	} {
		assert.Contains(t, s.fails(strings.Fields(command)...), want, command)
	}
}

func TestCompletion(t *testing.T) {
	s := newShell(t)
	s.add(s.queue(""), "a", queue.On("bulk"))
	assert.Contains(t, s.ok("__complete", "queues", "pause", ""), "bulk\n")
	assert.Contains(t, s.ok("__complete", "jobs", "retry", "--kind", ""), "mail\n")
	assert.Contains(t, s.ok("__complete", "jobs", "list", "--state", ""), "failed\n")
	assert.Contains(t, s.ok("completion", "bash"), "__start_jobmill")
}
