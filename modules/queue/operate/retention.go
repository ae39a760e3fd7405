package operate

import (
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// DefaultRetention returns how long the jobs in a finished state are kept where nothing has been set.
func DefaultRetention(state queue.State) time.Duration {
	defaults, _ := rules.DecodeSettings(0, nil) // Only a stored record can be unreadable.
	return defaults.Retention[state]
}
