//go:build !linux

package limits

import "testing"

func capped(t *testing.T, _ func(*testing.T)) { t.Skip("the memory cap is Linux's RLIMIT_DATA") }
