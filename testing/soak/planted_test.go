//go:build linux && !race

// These runs start hundreds of processes, which takes minutes under the race detector.
// So .ci/run runs them apart, without it.

package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheLedgerCatchesEachPlantedBug(t *testing.T) {
	for bug, want := range map[string]string{
		"lose": "an accepted job never ran", "strand": "jobs are stranded", "outcome": "an outcome was stored twice",
		"limit": "a limit was exceeded", "tick": "a tick did not make exactly one job", "effect": "an effect happened twice",
		"unique": "two jobs ran for one unique key", "early": "a job ran before what it waited for",
		"order": "the jobs of a key ran out of order",
		"step":  "a stored step ran again", "signal": "a signal was lost",
		"transaction": "a transactional step did not happen once", "undo": "compensations did not run in order",
	} {
		t.Run(bug, func(t *testing.T) {
			cfg := short()
			cfg.plant, cfg.kills, cfg.settle = bug, 0, 2*time.Second
			cfg.linger = bug == "limit" || bug == "early"
			require.ErrorContains(t, soak(t.Context(), cfg, t.Output()), want)
		})
	}
}
