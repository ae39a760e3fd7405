//go:build linux

package main

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) != "" {
		main()
	}
	os.Exit(m.Run())
}

func short() config {
	return config{jobs: 1000, kills: 3, seed: 1, pace: 300 * time.Millisecond, lease: time.Second, settle: time.Minute}
}

func TestASoundStorePasses(t *testing.T) { require.NoError(t, soak(t.Context(), short(), t.Output())) }
