package flagrefresh

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A text gives the same flags each time, also as Windows saves it, and each flag that is lost has a warning.
func FuzzParse(f *testing.F) {
	f.Add(`{"Features": {"F": "Enabled", "G": 7, "H": []}, // c` + "\n" +
		`"Flights": {"I": {"All": "true", "Accounts": ["a"], "X": 1}, "J": 2}}`)
	f.Add(`{"Flights": {"I": {"All": 5, "SiteAdmins": 5, "Accounts": 5, "Domains": 5}}}`)
	f.Add(`{"Features": {"F": 1}, "Featureſ": {"F": 0}, "Flights": {"I": {"SiteAdmins": 1, "ſiteAdmins": 0}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.NewReplacer("\ufeff", "", "\xff", "", "\r", "").Replace(text)
		flags, err := Parse([]byte(text))
		if err != nil {
			return
		}
		for range 8 { // Maps are walked in random order.
			again, err := Parse([]byte("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")))
			require.NoError(t, err)
			require.Equal(t, flags.features.exact, again.features.exact)
			require.Equal(t, flags.flights.exact, again.flights.exact)
			require.Equal(t, flags.warnings, again.warnings)
		}
		lost := 0
		for name, feature := range flags.features.exact {
			require.Equal(t, feature.known, flags.Enabled(name, true) == flags.Enabled(name, false))
			if !feature.valid {
				lost++
			}
		}
		for name := range flags.flights.exact {
			if flags.InFlight(name, nil, true) != flags.InFlight(name, nil, false) {
				lost++
			}
		}
		require.GreaterOrEqual(t, len(flags.Warnings()), lost)
	})
}
