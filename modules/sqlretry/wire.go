package sqlretry

import (
	"database/sql"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/work"
)

type dependencies struct {
	dig.In
	Pool      *sql.DB
	Config    Config         `optional:"true"`
	Telemetry work.Telemetry `optional:"true"`
}

// Provide adds a [*DB] over the container's *sql.DB, tuned by its [Config] if it has one.
// The databases of sqlfactory have a DB already, and do not need this.
func Provide(c *dig.Container) error {
	return c.Provide(func(in dependencies) (*DB, error) {
		in.Config.Telemetry = in.Config.Telemetry.Or(in.Telemetry)
		return New(in.Pool, in.Config)
	})
}
