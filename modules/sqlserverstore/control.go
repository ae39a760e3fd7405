package sqlserverstore

import (
	"context"

	"github.com/jobmill/jobmill/modules/queue"
)

// Control implements [queue.Store].
func (s *Store) Control(ctx context.Context, prefix string, command queue.Command) ([]error, error) {
	var targets table
	verdicts := map[queue.ID]error{}
	for _, target := range command.Targets {
		if _, seen := verdicts[target.ID]; !seen {
			verdicts[target.ID] = nil
			targets.row().id(target.ID).time(target.At)
		}
	}
	err := s.write(ctx, call{
		variant: shaped("control", command.Action.String()), prefix: prefix,
		args: []any{arg("targets", targets.String()), arg("states", stateMask(command.States))},
		read: func(r *results) {
			var id, holder jobID
			var verdict, state number
			r.each(func() {
				held := &queue.DuplicateError{Holder: queue.ID(holder), State: state.state()}
				verdicts[queue.ID(id)] = [...]error{nil, queue.ErrNotFound, queue.ErrWrongState, held}[verdict]
			}, &id, &verdict, &holder, &state)
		},
	})
	if err != nil {
		return nil, err
	}
	refusals := make([]error, len(command.Targets))
	for i, target := range command.Targets {
		refusals[i] = verdicts[target.ID]
	}
	return refusals, nil
}

// Configure implements [queue.Store].
func (s *Store) Configure(ctx context.Context, prefix string, setting queue.Setting) error {
	name := setting.Name // As jobs' rows have it.
	switch setting.Type {
	case queue.SettingPause, queue.SettingQueueLimit:
		name = queue.StoredQueue(prefix, name)
	case queue.SettingKeyLimit:
		name = hash(prefix, name)
	}
	return s.write(ctx, call{variant: variant{name: "configure"}, prefix: prefix, args: []any{
		arg("type", int(setting.Type)), arg("name_text", name), arg("label", pack(setting.Name)),
		arg("concurrency", setting.Concurrency), arg("rate", setting.Rate), arg("per", setting.Per.Microseconds()),
	}})
}

// Maintain implements [queue.Store].
func (s *Store) Maintain(ctx context.Context, prefix string) (chores *queue.Chores, err error) {
	var defaults table
	for state, keep := range queue.RetentionOf(nil) {
		defaults.row().int(int(state)).name(state.String()).int64(keep.Microseconds())
	}
	err = s.write(ctx, call{variant: variant{name: "maintain"}, prefix: prefix, args: []any{arg("retention", defaults.String())}, read: func(r *results) {
		var now, more, next number
		chores = &queue.Chores{}
		r.each(nil, &now, &more, &chores.Expired, &next)
		chores.Now, chores.Schedules, chores.Orphans = now.time(), readSchedules(r), readOrphans(r)
		chores.More = more > 0 || chores.Expired > 0 || len(chores.Schedules) == 100
		if next != 0 {
			chores.NextDue = max(next-now, 1000).duration()
		}
	}})
	return chores, err
}

func readOrphans(r *results) (orphans []queue.Orphan) {
	var orphan queue.Orphan
	var held claimRow
	r.each(func() {
		if len(orphans) == 0 || orphans[len(orphans)-1].Worker != orphan.Worker {
			orphans = append(orphans, orphan)
		}
		if last := &orphans[len(orphans)-1]; held.id != (jobID{}) {
			last.Claims = append(last.Claims, held.claim())
		}
	}, append([]any{&orphan.Worker, &orphan.Number, &orphan.Shared}, held.targets()...)...)
	return orphans
}
