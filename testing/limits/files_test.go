package limits

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flagrefresh"
	"github.com/jobmill/jobmill/modules/secretinject"
	"github.com/jobmill/jobmill/modules/settings"
)

func TestFileSize(t *testing.T) {
	capped(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "huge")
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		require.NoError(t, os.Truncate(path, 2<<30)) // It is sparse, and takes no room.

		_, err := settings.Open(path, settings.Config{})
		require.ErrorContains(t, err, "limit of 4 MiB")
		flags, err := flagrefresh.New(flagrefresh.File(path), flagrefresh.Config{})
		require.NoError(t, err)
		require.ErrorContains(t, flags.Load(t.Context()), "limit of 4 MiB")
		_, err = secretinject.Directory(filepath.Dir(path)).ReadSecret(t.Context(), "huge")
		require.ErrorContains(t, err, "limit of 1 MiB")
	})
}

func TestSettingsShape(t *testing.T) {
	capped(t, func(t *testing.T) {
		nested := func(levels int) string { return strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels) }
		_, err := settings.Parse([]byte(nested(64)))
		require.NoError(t, err)

		var manySections strings.Builder
		for i := range 4000 {
			fmt.Fprintf(&manySections, `"%d%s":1,`, i, strings.Repeat(":A", 500))
		}
		for _, c := range []struct{ text, limit string }{
			{nested(65), "64 levels"},
			{nested(100_000), "64 levels"},
			{strings.Repeat("[", 4<<20), "64 levels"},
			{`{"a":[` + strings.Repeat("0,", 2_000_000) + `]}`, "500000 values"},
			{`{"` + strings.Repeat("k", 1025) + `":1}`, "1024 bytes"},
			// Each is a small file whose keys, spelt out, would be half a gigabyte or more.
			{`{"` + strings.Repeat("K", 1000) + `":[` + strings.Repeat("0,", 499_000) + `]}`, "16 MiB"},
			{"{" + manySections.String() + "}", "16 MiB"},
		} {
			_, err := settings.Parse([]byte(c.text))
			assert.ErrorContains(t, err, c.limit)
		}
	})
}
