// Command filehash keeps a SHA-256 manifest of a directory tree, with one durable job for each
// new or changed file. With -Once it prints the manifest in sha256sum's format and exits.
package main

import (
	"runtime"
	"time"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/queue"
)

// ballastSize is the bytes of a block that is never touched, so the system gives it no memory. Go counts it as live,
// and so lets as much more garbage gather. Without it, collecting a small heap again and again takes a tenth of a pass.
const ballastSize = 24 << 20

func main() {
	defer runtime.KeepAlive(make([]byte, ballastSize))
	program().Main()
}

func program() *host.Program {
	return host.New(newPass,
		host.Name("filehash"),
		host.About("Keeps a SHA-256 manifest of a directory tree. With -Once, prints it in sha256sum's format."),
		host.Defaults("-LogLevel", "warn"),
		argparse.Declare(options{Slots: 100}),
		newTree, openDatabase, openManifest, newWorkerConfig,
		func(d *database) queue.Store { return d },
		queue.Provide, newHasher,
		hashFile.Provide((*hasher).forOne), hashSmallFile.ProvideMany(smallFilesAtOnce, (*hasher).forMany),
	)
}

type options struct {
	Directory string `arg:",required,literal" help:"the directory to hash"`
	Database  string `arg:",literal" help:"a SQLite file, PostgreSQL URL or SQL Server connection string (default: in the cache)"`
	Slots     int    `min:"1" max:"10000" help:"files that may be open at once"`
}

// A short grace suits a tool that people interrupt and start again.
func newWorkerConfig(o options, t *tree) queue.WorkerConfig {
	return queue.WorkerConfig{Slots: o.Slots, Queues: []string{t.queue()}, Grace: 200 * time.Millisecond}
}
