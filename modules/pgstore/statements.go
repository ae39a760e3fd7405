package pgstore

import (
	"embed"
	"fmt"
	"regexp"
	"strings"
)

//go:embed sql
var sources embed.FS

// seeking is the settings of every function. Without them, a plan that was made while a table was
// empty would scan it for as long as the connection lasts.
const seeking = `LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off
  SET enable_mergejoin = off SET enable_material = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan`

const (
	jobColumns = `id, version, state, at, entered_at, ticket, attempt, crashes, errors, worker, started_at, deadline, failure, flags,
		links, queue, kind, priority, max_attempts, unique_key, limit_key, created_at`
	recordColumns = `type, name, version, at, due, job, data`
	laneColumns   = `id, class, queue, kind, key, rank, jobs, head_at, head_job, wake`
)

// statements is the SQL of one schema. Each statement calls one of the functions in sql/.
type statements struct {
	schema string // Quoted.

	clock, records, ranged, due, workers, jobs, jobsWithPayloads string
	places, counts, open, waking, longest, tallies, prefixes     string
	write                                                        string
}

func newStatements(schema string) (*statements, error) {
	if !regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,49}$`).MatchString(schema) {
		return nil, fmt.Errorf("pgstore: the schema %.80q must be 1 to 50 ASCII letters, digits or underscores, "+
			"and not start with a digit", schema)
	}
	quoted := `"` + strings.ToLower(schema) + `"` // PostgreSQL folds a name that is typed without quotes.
	call := func(columns, function string, parameters int) string {
		numbers := make([]string, parameters)
		for i := range numbers {
			numbers[i] = fmt.Sprint("$", i+1)
		}
		return fmt.Sprintf("SELECT %s FROM %s.%s(%s)", columns, quoted, function, strings.Join(numbers, ", "))
	}
	return &statements{
		schema:           quoted,
		clock:            fmt.Sprintf("SELECT %[1]s.clock($1), version, usable_from FROM %[1]s.format", quoted),
		records:          call(recordColumns, "read_records", 3),
		ranged:           call(recordColumns, "read_range", 5),
		due:              call(recordColumns, "read_due", 6),
		workers:          call("id, version, at, data, claims", "read_workers", 1),
		jobs:             call(jobColumns+", '', ''", "read_jobs", 4),
		jobsWithPayloads: call(jobColumns+", meta, payload", "read_jobs", 4),
		places:           call("*", "read_places", 7),
		counts:           call("*", "count_places", 6),
		open:             call(laneColumns, "read_open_lanes", 7),
		waking:           call(laneColumns, "read_waking_lanes", 5),
		longest:          call(laneColumns, "read_longest_lanes", 4),
		tallies:          call("measure, queue, kind, item, amount", "read_tallies", 4),
		prefixes:         call("*", "read_prefixes", 0),
		write:            call("*", "write", writeParameters),
	}, nil
}

// migration returns the statements that create the tables and functions. They are safe to run again.
func (s *statements) migration() string {
	var script strings.Builder
	for _, name := range []string{"tables", "read", "write"} {
		text, _ := sources.ReadFile("sql/" + name + ".sql") // They are embedded.
		script.Write(text)
		script.WriteString("\n")
	}
	return strings.NewReplacer("$schema", s.schema, "$seeking", "\n"+seeking).Replace(script.String())
}
