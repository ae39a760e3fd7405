package sqlitestore

import (
	"encoding/json"
	"math"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/driver/format2"
)

// oldTables are the tables of format 2, less their "jobmill_".
var oldTables = strings.Fields(`stream job payload detail error log failure failure_group lane unique edge gate
	setting key start worker revoked schedule history purge`)

// These bound the jobs that the upgrade holds in memory at a time.
const upgradeJobs, upgradeBytes = 1000, 8 << 20

// upgrader moves the rows of format 2 into the tables of format 3. It runs inside one transaction,
// so an upgrade that is interrupted leaves the old tables as they were.
type upgrader struct {
	*txn
	streams map[int64]oldStream
}

type oldStream struct {
	prefix string
	format2.Stream
}

func (t *txn) upgradeFromFormat2(live *liveness, createTables func()) {
	t.fail(driver.RefuseOlderWorkers(t.olderWorkers(live)))
	t.exec(`PRAGMA legacy_alter_table = on`) // The program's own views and triggers stay as they are.
	for _, table := range oldTables {
		t.exec(`ALTER TABLE jobmill_` + table + ` RENAME TO jobmill_old_` + table)
	}
	t.exec(`PRAGMA legacy_alter_table = off`)
	createTables()

	u := upgrader{txn: t, streams: map[int64]oldStream{}}
	for row := range t.rows(`SELECT id, prefix, queue, kind FROM jobmill_old_stream`) {
		c := columns{row: row}
		id, prefix, queue := c.int64(), c.text(), c.text()
		u.streams[id] = oldStream{prefix, format2.Stream{Queue: strings.TrimPrefix(queue, prefix+"."), Kind: c.text()}}
	}
	u.moveJobs()
	u.moveOrphanedResults()
	var prefixes []string
	for row := range t.rows(`SELECT prefix FROM jobmill_old_stream UNION SELECT prefix FROM jobmill_old_setting
		UNION SELECT prefix FROM jobmill_old_schedule UNION SELECT prefix FROM jobmill_old_history`) {
		prefixes = append(prefixes, row.ColumnText(0))
	}
	for _, prefix := range prefixes {
		u.moveSettings(prefix)
		u.moveSchedules(prefix)
		u.moveHistory(prefix)
	}
	for _, table := range oldTables {
		t.exec(`DROP TABLE jobmill_old_` + table)
	}
}

// olderWorkers returns the names of the workers of format 2 that may be alive.
func (t *txn) olderWorkers(live *liveness) (names []string) {
	for row := range t.rows(`SELECT id, expires, profile FROM jobmill_worker`) {
		c := columns{row: row}
		id, expires := driver.WorkerID(c.int64()), c.time()
		if live.locked(id) || expires > t.now && !live.dead(id) {
			var profile struct{ Name string }
			_ = json.Unmarshal(c.raw(), &profile) // It is refused all the same.
			names = append(names, profile.Name)
		}
	}
	return names
}

func (u *upgrader) store(prefix string, change *driver.Change) {
	u.write(prefix, change)
	u.addTallies(prefix, change.Tallies)
}

// oldJob is a job whose own row has been read.
type oldJob struct {
	format2.Job
	seq    int64
	prefix string
	flags  int
}

// The flags of a job in format 2 say which other tables have rows for it.
const oldHasChildren, oldHasGate, oldHasDetails = 1, 2, 4

func (u *upgrader) moveJobs() {
	for after := int64(math.MinInt64); u.err == nil; {
		jobs := u.readJobs(after)
		if len(jobs) == 0 {
			return
		}
		byPrefix, bytes := map[string][]format2.Job{}, 0
		for i := 0; i < len(jobs) && bytes < upgradeBytes; i++ {
			bytes += u.addDetails(&jobs[i])
			u.addLinks(&jobs[i])
			byPrefix[jobs[i].prefix] = append(byPrefix[jobs[i].prefix], jobs[i].Job)
			after = jobs[i].seq
		}
		for prefix, some := range byPrefix {
			u.store(prefix, format2.Jobs(prefix, some))
		}
	}
}

func (u *upgrader) readJobs(after int64) (jobs []oldJob) {
	for row := range u.rows(`SELECT seq, flags, stream, id, state, at, priority, limit_key, attempt, max_attempts, crashes,
		max(worker, 0), max(started, 0), created, abs(deadline), unique_key, meta, payload,
		iif(state = 2, max(created, moved), max(created, moved, at))
		FROM jobmill_old_job WHERE seq > ? ORDER BY seq LIMIT +?`, after, upgradeJobs) {
		c := columns{row: row}
		job := oldJob{seq: c.int64(), flags: c.int()}
		stream := u.streams[c.int64()]
		job.prefix = stream.prefix
		job.Row = driver.Job{
			Queue: stream.Queue, Kind: stream.Kind,
			ID: c.id(), State: driver.State(c.int()), At: c.time(), Priority: c.int(), LimitKey: c.text(),
			Attempt: c.int(), MaxAttempts: c.int(), Crashes: c.int(), Worker: driver.WorkerID(c.int64()), StartedAt: c.time(),
			CreatedAt: c.time(), Deadline: c.time(), UniqueKey: c.text(), Meta: c.bytes(), Payload: c.bytes(), EnteredAt: c.time(),
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// addDetails returns about how many bytes it has read.
func (u *upgrader) addDetails(job *oldJob) (bytes int) {
	if job.Row.UniqueKey != "" {
		job.HoldsKey = u.exists(`SELECT 1 FROM jobmill_old_unique WHERE prefix = ? AND key = ? AND kind = ? AND job = ?`,
			job.prefix, job.Row.UniqueKey, job.Row.Kind, job.seq)
	}
	if job.flags&oldHasDetails == 0 {
		return 0
	}
	for row := range u.rows(`SELECT payload FROM jobmill_old_payload WHERE job = ?`, job.seq) {
		job.Row.Payload = (&columns{row: row}).bytes()
	}
	for row := range u.rows(`SELECT failure, checkpoint, result, fraction IS NOT NULL, message, fraction
		FROM jobmill_old_detail WHERE job = ?`, job.seq) {
		c := columns{row: row}
		job.Row.Failure, job.Checkpoint, job.Result = c.int64(), c.bytes(), c.bytes()
		if c.int() != 0 {
			job.Progress = &format2.Progress{Message: c.text(), Fraction: row.ColumnFloat(c.advance())}
		}
	}
	for row := range u.rows(`SELECT attempt, at, text, stack FROM jobmill_old_error WHERE job = ? ORDER BY id`, job.seq) {
		c := columns{row: row}
		one := format2.Error{Attempt: c.int(), At: c.time(), Text: c.text(), Stack: c.text()}
		job.Errors = append(job.Errors, one)
		bytes += len(one.Text) + len(one.Stack)
	}
	for row := range u.rows(`SELECT attempt, at, level, text FROM jobmill_old_log WHERE job = ? ORDER BY id`, job.seq) {
		c := columns{row: row}
		line := format2.LogLine{Attempt: c.int(), At: c.time(), Level: c.int(), Text: c.text()}
		job.Logs = append(job.Logs, line)
		bytes += len(line.Text)
	}
	return bytes + len(job.Row.Payload) + len(job.Checkpoint) + len(job.Result)
}

func (u *upgrader) addLinks(job *oldJob) {
	const asMember = 4
	if job.flags&oldHasChildren != 0 {
		job.HasChildren = u.exists(`SELECT 1 FROM jobmill_old_edge WHERE parent = ? AND condition <> ? AND ended = 0`, job.seq, asMember)
		for row := range u.rows(`SELECT id FROM jobmill_old_edge JOIN jobmill_old_job ON seq = child WHERE parent = ? AND condition = ?`,
			job.seq, asMember) {
			job.Batches = append(job.Batches, (&columns{row: row}).id())
		}
	}
	if job.flags&oldHasGate == 0 {
		return
	}
	for row := range u.rows(`SELECT parent_id, condition, iif(ended, ended, state), ended FROM jobmill_old_edge
		LEFT JOIN jobmill_old_job ON seq = parent WHERE child = ? AND condition < ?`, job.seq, asMember) {
		c := columns{row: row}
		job.Parents = append(job.Parents, format2.Parent{ID: c.id(), Condition: c.int(), State: driver.State(c.int()), Gone: c.int() != 0})
	}
	for row := range u.rows(`SELECT due, opened, sealed, follows, total, succeeded, failed, cancelled
		FROM jobmill_old_gate WHERE job = ?`, job.seq) {
		c := columns{row: row}
		job.Gate = &format2.Gate{
			Due: c.time(), Opened: c.int() != 0, Sealed: c.int() != 0,
			Follows: c.int(), Total: c.int(), Succeeded: c.int(), Failed: c.int(), Cancelled: c.int(),
		}
	}
}

func (u *upgrader) moveOrphanedResults() {
	for row := range u.rows(`SELECT prefix, id, result FROM jobmill_old_detail d
		WHERE result IS NOT NULL AND NOT EXISTS (SELECT 1 FROM jobmill_old_job WHERE seq = d.job)`) {
		c := columns{row: row}
		prefix := c.text()
		u.store(prefix, format2.Results(prefix, []format2.Result{{Job: c.id(), Data: c.bytes()}}))
	}
}

func (u *upgrader) moveSettings(prefix string) {
	var settings []format2.Setting
	for row := range u.rows(`SELECT type, name, concurrency, rate, per FROM jobmill_old_setting WHERE prefix = ?`, prefix) {
		c := columns{row: row}
		settings = append(settings, format2.Setting{
			Type: c.int(), Name: c.text(), Concurrency: c.int(), Rate: c.int(), Per: c.time().Sub(0),
		})
	}
	var starts []format2.Start
	for row := range u.rows(`SELECT type, name, at, expires, jobs FROM jobmill_old_start WHERE prefix = ? AND expires > ?
		ORDER BY type, name, at`, prefix, int64(u.now)) {
		c := columns{row: row}
		starts = append(starts, format2.Start{Type: c.int(), Name: c.text(), At: c.time(), Expires: c.time(), Jobs: c.int()})
	}
	u.store(prefix, format2.Settings(prefix, settings, starts))
}

func (u *upgrader) moveSchedules(prefix string) {
	for row := range u.rows(`SELECT name, next_at, data FROM jobmill_old_schedule WHERE prefix = ?`, prefix) {
		c := columns{row: row}
		u.store(prefix, format2.Schedules(prefix, []format2.Schedule{{Name: c.text(), NextAt: c.time(), Data: c.bytes()}}))
	}
}

func (u *upgrader) moveHistory(prefix string) {
	var minutes []format2.Minute
	for row := range u.rows(`SELECT minute, CAST(min(waited * 1e9, 9e18) AS INTEGER), started, succeeded, retried, failed
		FROM jobmill_old_history WHERE prefix = ?`, prefix) {
		c := columns{row: row}
		minutes = append(minutes, format2.Minute{
			At: c.time(), Waited: time.Duration(c.int64()), Started: c.int(), Succeeded: c.int(), Retried: c.int(), Failed: c.int(),
		})
	}
	var streams []format2.Stream
	for _, stream := range u.streams {
		if stream.prefix == prefix {
			streams = append(streams, stream.Stream)
		}
	}
	u.store(prefix, format2.History(prefix, minutes, streams))
}
