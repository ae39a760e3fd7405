package sqlserverstore

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// No T-SQL runs in these tests. They check what can be checked as text.

func unopened(t *testing.T, snapshotReads bool) *Store {
	statements, err := newStatements("jobs")
	require.NoError(t, err)
	return &Store{cfg: Config{Schema: "jobs"}, statements: statements, snapshotReads: snapshotReads}
}

func (s *Store) samples() []*batch { return slices.Concat(s.hotSamples(), s.otherSamples()) }

// eachStatement visits every statement of Read and Write in each of its forms.
func eachStatement(t *testing.T, visit func(b *batch, name, text string)) {
	for _, snapshotReads := range []bool{false, true} {
		for _, b := range unopened(t, snapshotReads).samples() {
			for _, name := range b.names {
				text, err := b.statements.compact(name, b.setting)
				require.NoError(t, err)
				visit(b, name, text)
			}
		}
	}
}

// access is one mention of a table.
type access struct {
	table, hints string
	condition    string // What follows, up to the end of its query or the next table.
}

func accessesIn(text string) (accesses []access) {
	mention := regexp.MustCompile(`(?:FROM|JOIN) \[jobs\]\.(\w+)(?: [a-z]\b)?(?: WITH \(((?:[^()]|\(\w+\))*)\))?`)
	end := regexp.MustCompile(`ORDER BY|;|\[jobs\]`)
	for _, at := range mention.FindAllStringIndex(text, -1) {
		match := mention.FindStringSubmatch(text[at[0]:at[1]])
		accesses = append(accesses, access{table: match[1], hints: match[2], condition: end.Split(text[at[1]:], 2)[0]})
	}
	return accesses
}

func TestTheSamplesHaveEveryStatement(t *testing.T) {
	var sampled, sourceText strings.Builder
	for _, b := range unopened(t, false).samples() {
		text, _, err := b.text()
		require.NoError(t, err)
		sampled.WriteString(text)
	}
	files, err := fs.Glob(sources, "tsql/*.sql")
	require.NoError(t, err)
	for _, file := range files {
		source, err := sources.ReadFile(file)
		require.NoError(t, err)
		sourceText.Write(source)
	}
	all := sourceText.String()
	assert.Less(t, len(all), 32<<10, "the T-SQL outside migrations stays small")
	for _, defined := range regexp.MustCompile(`{{define "(.+?)"`).FindAllStringSubmatch(all, -1) {
		if name := defined[1]; name != "describe" && !strings.Contains(all, `{{template "`+name+`"`) {
			assert.Contains(t, sampled.String(), "/* "+name+" */")
		}
	}
}

func TestEachValueIsDeclaredOnce(t *testing.T) {
	declaration, use := regexp.MustCompile(`DECLARE (@\w+)`), regexp.MustCompile(`[^@](@\w+)`)
	for _, b := range unopened(t, false).samples() {
		text, err := b.standalone()
		require.NoError(t, err)
		assert.NotRegexp(t, `\$[a-z]|{{`, text)
		declared := map[string]int{}
		for _, match := range declaration.FindAllStringSubmatch(text, -1) {
			declared[match[1]]++
		}
		for _, match := range use.FindAllStringSubmatch(text, -1) {
			assert.Equal(t, 1, declared[match[1]], match[1])
		}
	}
}

func TestAHintedFilteredIndexHasItsFilterAsALiteral(t *testing.T) {
	tables, err := unopened(t, false).statements.compact("3.sql", setting{})
	require.NoError(t, err)
	filters := map[string]string{}
	for _, match := range regexp.MustCompile(`CREATE INDEX (\w+) [^;]* WHERE (.+?) WITH`).FindAllStringSubmatch(tables, -1) {
		filters[match[1]] = match[2]
	}
	hinted := map[string]bool{}
	eachStatement(t, func(_ *batch, name, text string) {
		for _, one := range accessesIn(text) {
			if index := regexp.MustCompile(`INDEX\(([a-z_]+)\)`).FindStringSubmatch(one.hints); index != nil {
				hinted[index[1]] = true
				assert.Contains(t, one.condition, "WHERE "+filters[index[1]]+" AND", name)
			}
		}
	})
	assert.ElementsMatch(t, slices.Collect(maps.Keys(filters)), slices.Collect(maps.Keys(hinted)))
}

func TestEachReadPassesOverLockedRowsOrHasAReasonToWait(t *testing.T) {
	const ownRows = "no caller's transaction holds a row with appended = 0"
	reasons := map[string]string{
		"check format: store_format": "only a migration locks it",
		"read records: record":       "a locked record must not look absent; the wait is brief",
		"read records: job":          "a locked job must not look absent; the wait is brief",
		"read ranges: record":        "a locked record must not look absent; the wait is brief",
		"read jobs: job":             "a locked job must not look absent; the wait is brief",
		"read workers: worker":       "limits rest on seeing every worker, and no caller's transaction holds one",
		"read open: lane":            ownRows,
		"read waking: lane":          ownRows,
		"read classes: lane":         ownRows,
		"read tallies: tally":        ownRows,
		"read prefixes: tally":       ownRows,
	}
	waiting := map[string]bool{}
	eachStatement(t, func(b *batch, name, text string) {
		if b.writes || b.setting.inTx || b.setting.snapshotReads {
			return
		}
		assert.Equal(t, []string{"set options", "begin batch", waitBriefly}, b.names[:3], "every wait has a limit")
		for _, one := range accessesIn(text) {
			if strings.Contains(one.hints, "READPAST") {
				continue
			}
			key := name + ": " + one.table
			waiting[key] = true
			if reasons[key] == ownRows {
				assert.Contains(t, one.condition, "appended = 0", key)
			}
		}
	})
	assert.ElementsMatch(t, slices.Collect(maps.Keys(reasons)), slices.Collect(maps.Keys(waiting)))
}

func TestHintsAreOnesThatSQLServerAccepts(t *testing.T) {
	seeks := 0
	eachStatement(t, func(b *batch, name, text string) {
		for _, one := range accessesIn(text) {
			has := func(hint string) bool { return strings.Contains(one.hints, hint) }
			assert.False(t, has("READCOMMITTEDLOCK") && has("ROWLOCK"), "%s has two hints of one group", name)
			if has("READPAST") {
				assert.True(t, has("READCOMMITTEDLOCK") || has("UPDLOCK"), "%s would fail under snapshot reads", name)
				assert.False(t, b.setting.inTx, "%s would fail in a SERIALIZABLE transaction", name)
			}
			if has("FORCESEEK") {
				seeks++
				seek, _, _ := strings.Cut(one.condition, "OUTER APPLY")
				if strings.HasPrefix(seek, ",") { // The target of a delete comes first, and its keys last.
					seek = regexp.MustCompile(` WHERE ` + one.table + `\.[^;]*`).FindString(text)
				}
				assert.Regexp(t, `^ (ON|WHERE) \w+\.\w+ = `, seek, name)
				assert.NotRegexp(t, ` OR | IN |[<>]`, seek, "%s forces a seek that is not on equal keys", name)
			}
		}
		if b.setting.inTx {
			assert.NotRegexp(t, `SET (TRANSACTION|LOCK_TIMEOUT|DEADLOCK_PRIORITY)|DECLARE @\w+ TABLE`, text, name)
		}
	})
	assert.Positive(t, seeks)
}

func TestABatchHasOnlyWhatItsCallNeeds(t *testing.T) {
	text := func(change *driver.Change) string {
		text, _, err := newWrite(unopened(t, true).newBatch("", false), change).text()
		require.NoError(t, err)
		return text
	}
	renewal := &driver.Change{Worker: &driver.WorkerWrite{Expect: 1, Data: []byte("{}")}}
	assert.Less(t, len(text(renewal)), 1500)
	assert.NotContains(t, text(renewal), "TABLE")

	exchange := &driver.Change{
		Worker: renewal.Worker, Updates: []*driver.Job{{}}, Joining: []driver.Place{{}},
		Lanes: []driver.LaneChange{{Take: 100}}, Tallies: []driver.Tally{{}},
	}
	assert.Less(t, len(text(exchange)), 11_000)
	assert.Equal(t, 3, strings.Count(text(exchange), " TABLE ("))
	t.Logf("an exchange has %d characters", len(text(exchange)))
}

// A database keeps what a migration did when it ran, so a change belongs in a new one.
func TestReleasedMigrationsAreNeverEdited(t *testing.T) {
	hash := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	statements, err := newStatements(DefaultSchema)
	require.NoError(t, err)

	// This is the script that the release of format 2 printed, with the steps to formats 1 and 2.
	released, err := os.ReadFile("testdata/format2.sql")
	require.NoError(t, err)
	assert.Equal(t, "3cdad53e3b4ee48a5d8cdc3676cdb0b5a815ce6c0e2625aac2a844eb516e3d8c", hash(string(released)))
	second, err := statements.render("2.sql", setting{})
	require.NoError(t, err)
	assert.Contains(t, string(released), "BEGIN\n"+second+"END;")

	third, err := statements.render("3.sql", setting{})
	require.NoError(t, err)
	assert.Equal(t, "ae981bde8d09b8dff9c8fe17789d947e4cf6c3ef1e9290ace3fb4c904087d2e2", hash(third))
}

func TestTheSchemaGetsAnOwner(t *testing.T) {
	script, err := MigrationSQL("jobs")
	require.NoError(t, err)
	assert.Contains(t, script, "CREATE SCHEMA [jobs] AUTHORIZATION dbo")
	assert.NotRegexp(t, `\$[a-zA-Z]|{{`, script)
}
