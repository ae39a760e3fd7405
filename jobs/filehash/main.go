// Command filehash keeps a SHA-256 manifest of a directory tree, with one durable job for each
// new or changed file. With -Once it prints the manifest in sha256sum's format and exits.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func main() { program().Main() }

func program() *host.Program {
	return host.New(newPass,
		host.Name("filehash"),
		host.About("Keeps a SHA-256 manifest of a directory tree. With -Once, prints it in sha256sum's format."),
		host.Defaults("-LogLevel", "warn"),
		argparse.Declare(options{Slots: 100}),
		newTree, openStore, openManifest, newWorkerConfig,
		func(store *sqlitestore.Store) queue.Store { return store },
		queue.Provide, hashFile.Provide(newHasher),
	)
}

type options struct {
	Directory string `arg:",required,literal" help:"the directory to hash"`
	Database  string `arg:",literal" help:"the SQLite file for the manifest and its jobs; by default jobmill/filehash.db in the user's cache directory"`
	Slots     int    `min:"1" max:"10000" help:"files that may be open at once"`
}

// openStore takes the tree so that a wrong -Directory creates no database.
func openStore(ctx context.Context, o options, _ *tree) (*sqlitestore.Store, error) {
	if o.Database != "" {
		return sqlitestore.Open(ctx, o.Database)
	}
	cache, err := os.UserCacheDir()
	if err == nil {
		cache = filepath.Join(cache, "jobmill")
		err = os.MkdirAll(cache, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("there is no place for the default database; name a file with -Database: %w", err)
	}
	return sqlitestore.Open(ctx, filepath.Join(cache, "filehash.db"))
}

// A short lease and grace suit a tool that people interrupt and start again.
func newWorkerConfig(o options, t *tree) queue.WorkerConfig {
	return queue.WorkerConfig{Slots: o.Slots, Queues: []string{t.queue}, Lease: 3 * time.Second, Grace: 200 * time.Millisecond}
}
