package sqlserverstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
)

// insertShape picks the parts of the insert batch that its jobs need.
type insertShape struct {
	InTx    bool
	Special bool // Some job has a key or a link.
	Unique  bool
}

// insertion is some groups of jobs, encoded.
type insertion struct {
	insertShape
	jobs, links table
	long        longTexts
	ids         []queue.ID // By row number.
}

// encodeJobs leaves out the groups for which skip is true, and the repeats of an id.
func encodeJobs(prefix string, groups [][]queue.NewJob, skip func(group int) bool) *insertion {
	in := &insertion{}
	in.jobs.long = &in.long
	seen, waves := map[queue.ID]bool{}, map[string]int{}
	for call, group := range groups {
		for i := 0; i < len(group) && !skip(call); i++ {
			if job := &group[i]; !seen[job.ID] {
				seen[job.ID] = true
				in.add(prefix, job, call, waves)
			}
		}
	}
	return in
}

func (in *insertion) add(prefix string, job *queue.NewJob, call int, waves map[string]int) {
	row := in.jobs.row().id(job.ID).name(queue.StoredQueue(prefix, job.Queue)).name(job.Kind).int(job.Priority).int(job.MaxAttempts).
		text(string(job.Payload)).time(job.Due.At).int64(job.Due.In.Microseconds()).time(job.Deadline.At)
	if job.Deadline.IsZero() {
		row.null()
	} else {
		row.int64(job.Deadline.In.Microseconds())
	}
	var keyHash string
	group, _, keyed := strings.Cut(job.LimitKey, ":")
	if keyed {
		keyHash = hash(prefix, job.LimitKey)
	}
	n := len(in.ids)
	row.name(keyHash).name(group).text(job.LimitKey).text(string(job.Meta)).int(n).int(call)
	in.ids = append(in.ids, job.ID)

	if job.UniqueKey == "" {
		row.int(0).null().null()
	} else {
		unique := hash(prefix, job.UniqueKey) + job.Kind
		row.int(waves[unique]).name(unique).text(job.UniqueKey)
		waves[unique]++
		in.Unique = true
	}
	gated := len(job.Parents) > 0 || job.Follows != 0
	row.int(int(job.OnDuplicate)).bool(job.Replace).bool(gated).int(int(job.Follows))
	for _, parent := range job.Parents {
		in.links.row().int(n).id(parent.ID).int(int(parent.When))
	}
	if !job.Batch.IsZero() {
		in.links.row().int(n).id(job.Batch).int(int(queue.AsMember))
	}
	in.Special = in.Special || in.Unique || gated || !job.Batch.IsZero()
}

func (in *insertion) args() []any {
	return []any{arg("jobs", in.jobs.String()), arg("links_sent", in.links.String())}
}

// readRefusals returns the first reason for each group that the batch refused.
func readRefusals(r *results) map[int]error {
	refused := map[int]error{}
	var call, reason int
	var id jobID
	var state number
	r.each(func() {
		if refused[call] == nil {
			refused[call] = [...]error{
				fmt.Errorf("%w: an open transaction holds the unique key", queue.ErrBusy),
				&queue.DuplicateError{Holder: queue.ID(id), State: state.state()},
				&queue.MissingError{ID: queue.ID(id)},
				queue.ErrBatchClosed,
				queue.ErrCycle,
			}[reason-1]
		}
	}, &call, &reason, &id, &state)
	return refused
}

// Insert implements [queue.Store]. It is one round trip, unless it refuses a group: it then
// stores nothing, and sends the other groups again.
func (s *Store) Insert(ctx context.Context, prefix string, tx *sql.Tx, groups [][]queue.NewJob) ([]queue.InsertResult, error) {
	results := make([]queue.InsertResult, len(groups))
	duplicates, refused := map[queue.ID]queue.Receipt{}, map[int]error{}
	for again := true; again; again = len(refused) > 0 {
		in := encodeJobs(prefix, groups, func(group int) bool { return results[group].Err != nil })
		if len(in.ids) == 0 {
			break
		}
		in.InTx = tx != nil
		c := call{variant: shaped("insert", in.insertShape), prefix: prefix, args: in.args(), long: in.long, read: in.reader(&refused, duplicates)}
		var err error
		if tx != nil {
			err = s.inside(ctx, tx, c)
		} else {
			err = s.write(ctx, c)
		}
		if err != nil {
			return nil, err
		}
		for group, reason := range refused {
			results[group].Err = reason
		}
	}

	for i, group := range groups {
		for k := 0; k < len(group) && results[i].Err == nil; k++ {
			receipt, duplicate := duplicates[group[k].ID]
			if !duplicate {
				receipt.ID = group[k].ID
			}
			results[i].Receipts = append(results[i].Receipts, receipt)
		}
	}
	return results, nil
}

func (in *insertion) reader(refused *map[int]error, duplicates map[queue.ID]queue.Receipt) func(*results) {
	return func(r *results) {
		clear(duplicates)
		if *refused = nil; !in.Special {
			return
		}
		*refused = readRefusals(r)
		const replaced = 3
		var n, fate int
		var holder jobID
		r.each(func() {
			duplicates[in.ids[n]] = queue.Receipt{ID: queue.ID(holder), Duplicate: true, Replaced: fate == replaced}
		}, &n, &holder, &fate)
	}
}

// inside sends a call once, in a caller's transaction, and sets none of its options.
func (s *Store) inside(ctx context.Context, tx *sql.Tx, c call) error {
	if s.cfg.ReadOnly {
		return errReadOnly
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	err := s.send(ctx, tx, c)
	if err != nil && ctx.Err() != nil {
		// A cancelled batch stops where it is, and half an enqueue must not be committed.
		return errors.Join(fmt.Errorf("the transaction was rolled back: %w", err), tx.Rollback())
	}
	return err
}

// SaveSchedule implements [queue.Store].
func (s *Store) SaveSchedule(ctx context.Context, prefix string, row queue.ScheduleRow, previous int64, jobs []queue.NewJob) (bool, error) {
	in := encodeJobs(prefix, [][]queue.NewJob{jobs}, func(int) bool { return false })
	var nextAt int64
	if !row.NextAt.IsZero() {
		nextAt = row.NextAt.UnixMicro()
	}
	var saved bool
	var refused map[int]error
	err := s.write(ctx, call{
		variant: shaped("saveSchedule", in.insertShape), prefix: prefix, long: in.long,
		args: append(in.args(), arg("name_text", row.Name), arg("previous", previous), arg("version", row.Version),
			arg("next_at", nextAt), arg("data", pack(string(row.Data)))),
		read: func(r *results) {
			r.each(nil, &saved)
			refused = readRefusals(r)
		},
	})
	if err == nil {
		err = refused[0]
	}
	return saved && err == nil, err
}
