package queue

import (
	"context"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Minute is what workers did in one minute.
type Minute struct {
	At        time.Time     `json:"at"`
	Started   int           `json:"started"`   // This counts the attempts that began.
	Waited    time.Duration `json:"waited_ns"` // This adds up how long their jobs had been ready.
	Succeeded int           `json:"succeeded"`
	Retried   int           `json:"retried"` // It counts the attempts that failed and will be followed by another.
	Failed    int           `json:"failed"`
}

// HistoryKept is how far back [Queue.History] reaches.
const HistoryKept = engine.HistoryKept

// History returns each minute of the given span up to now, oldest first. The last is not over yet.
func (q *Queue) History(ctx context.Context, span time.Duration) ([]Minute, error) {
	const what = "read the history"
	if err := checkRange("the span", span, time.Minute, HistoryKept); err != nil {
		return nil, failed(what, err)
	}
	rows, err := q.engine.Read(ctx, q.cfg.Reader, &driver.Query{})
	if err != nil {
		return nil, failed(what, err)
	}
	minutes := make([]Minute, span/time.Minute)
	last := rows.Now.Minute()
	first := last - int64(len(minutes)) + 1
	for i := range minutes {
		minutes[i].At = time.Unix(0, 0).Add(time.Duration(first+int64(i)) * time.Minute).UTC()
	}

	query := &driver.Query{}
	for _, measure := range rules.HistoryMeasures() {
		query.Tallies = append(query.Tallies, driver.TallyQuery{Measure: measure, From: first, To: last})
	}
	rows, err = q.engine.Read(ctx, q.cfg.Reader, query)
	if err != nil {
		return nil, failed(what, err)
	}
	for _, tallies := range rows.Tallies {
		for _, tally := range tallies {
			minutes[tally.Item-first].add(tally)
		}
	}
	return minutes, nil
}

func (m *Minute) add(tally driver.Tally) {
	switch tally.Measure {
	case rules.MeasureStarted:
		m.Started += int(tally.Amount)
	case rules.MeasureWaited:
		m.Waited += driver.Time(tally.Amount).Sub(0)
	case rules.MeasureSucceeded:
		m.Succeeded += int(tally.Amount)
	case rules.MeasureRetried:
		m.Retried += int(tally.Amount)
	case rules.MeasureFailed:
		m.Failed += int(tally.Amount)
	}
}
