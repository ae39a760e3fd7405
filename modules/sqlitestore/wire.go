package sqlitestore

import (
	"context"
	"errors"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/queue"
)

// ArgDatabase is the argument that names the file.
const ArgDatabase = "Database"

// Arguments are the arguments that [Provide] reads.
type Arguments struct {
	Database string `help:"the SQLite file that holds the queue"`
}

// Provide adds a *[Store], also as the [queue.Store], on the file that -Database names (jobs.db
// by default). It needs an *[argparse.Args], and joins the group "closers". It also joins "support",
// with a service that fails, and so stops a host, if the file is deleted or replaced.
func Provide(c *dig.Container) error {
	return errors.Join(
		argparse.DeclareModule("Queue", Arguments{Database: "jobs.db"})(c),
		c.Provide(func(args Arguments) (*Store, queue.Store, error) {
			store, err := Open(context.Background(), args.Database)
			return store, store, err
		}),
		c.Provide(func(store *Store) func(context.Context) error { return store.guardFiles }, dig.Group("support")),
		c.Provide(func(store *Store) func(context.Context) error {
			return func(context.Context) error { return store.Close() }
		}, dig.Group("closers")),
	)
}
