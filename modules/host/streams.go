package host

import (
	"io"
	"os"
	"sync"
)

// Streams are the program's standard output and error, safe for concurrent use. Any constructor can
// take them. Under [Main] each is an *[os.File].
type Streams struct {
	Stdout, Stderr io.Writer
}

func newStreams(stdout, stderr io.Writer) Streams {
	mu := &sync.Mutex{} // One lock guards both streams, since they may be the same buffer.
	guard := func(w io.Writer) io.Writer {
		if _, safe := w.(*os.File); safe {
			return w
		}
		return lockedWriter{mu, w}
	}
	return Streams{guard(stdout), guard(stderr)}
}

type lockedWriter struct {
	mu *sync.Mutex
	w  io.Writer
}

func (l lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
