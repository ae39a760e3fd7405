package rules

import (
	"fmt"
	"strings"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// LostKept is how long a worker that died or fell silent is remembered.
const LostKept = day

// Lost is what is remembered of a worker whose jobs were rescued. Its JSON is stored, and its record has the time of the rescue.
type Lost struct {
	Profile
	ID        driver.WorkerID `json:"id,string"`
	StartedAt driver.Time     `json:"started_at"`
	SeenAt    driver.Time     `json:"seen_at"`
	Rescued   int             `json:"rescued"`
}

// RememberLost keeps a worker that has been evicted, so that an operator can still learn of its end.
func (u *Unit) RememberLost(worker *Worker, rescued int) {
	lost := Lost{Profile: worker.Profile, ID: worker.ID, StartedAt: worker.StartedAt, SeenAt: worker.SeenAt, Rescued: rescued}
	key := driver.RecordKey{Type: TypeLost, Name: fmt.Sprintf("%x", worker.ID)}
	u.Put(driver.Record{RecordKey: key, Due: driver.Now.Add(LostKept), Data: encode(lost)})
}

// lostWorkerError is the error of an attempt that was lost with the given worker.
func lostWorkerError(worker *Worker) string {
	return fmt.Sprintf("%s (node %q)", LostWorker, worker.Name)
}

// IsLostWorker reports whether an attempt's error says that its worker was lost.
func IsLostWorker(text string) bool { return strings.HasPrefix(text, LostWorker) }
