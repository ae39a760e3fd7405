package engine

import "github.com/jobmill/jobmill/modules/queue/driver"

// Access is embedded in a Queue. It lets the other packages of this module reach the Queue's engine,
// and adds nothing to what users see.
type Access struct {
	engine *Engine
	reader driver.Reader
}

// NewAccess returns the access to an engine whose lists and counts come from reader.
func NewAccess(e *Engine, reader driver.Reader) Access { return Access{engine: e, reader: reader} }

func (a Access) parts() (*Engine, driver.Reader) { return a.engine, a.reader }

// Accessible is whatever embeds an [Access].
type Accessible interface {
	parts() (*Engine, driver.Reader)
}

// Of returns a Queue's engine, and the reader that serves its lists and counts.
func Of(q Accessible) (*Engine, driver.Reader) { return q.parts() }
