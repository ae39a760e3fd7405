package queue

import "github.com/jobmill/jobmill/modules/queue/driver"

// ID identifies a job. It is a version 7 UUID made by the enqueuing process, so ids sort by time.
type ID = driver.ID

// NewID returns a fresh ID, greater than any that this process made before.
func NewID() ID { return driver.NewID() }

// ParseID reads the form that an ID's String method writes.
func ParseID(text string) (ID, error) { return driver.ParseID(text) }

// WorkerID identifies a running worker. A worker that has lost its lease takes a new one.
type WorkerID = driver.WorkerID
