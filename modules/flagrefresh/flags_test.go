package flagrefresh_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flagrefresh"
)

const sample = "\uFEFF" + `{ // As people save it.
	"features": {"Gallery.On": "enabled", "Off": "Disabled", "One": 1, "Zero": 0, "Seven": 7, "Typo": "Enabeld", "Été": "Enabled",},
	"FLIGHTS": {
		"All": {"all": "true"}, "Nobody": {}, "Null": null, "Wrong": {"Accounts": "ann"},
		"Some": {"SiteAdmins": true, "Accounts": ["Sam", "kim", null], "Domains": ["Example.com", ""], "Owner": "x"},
	},
	"Comment": "new",
}`

func parseSample(t testing.TB) *flagrefresh.Flags {
	flags, err := flagrefresh.Parse([]byte(sample))
	require.NoError(t, err)
	return flags
}

// outcome tells a flag's own answer from the caller's fallback.
func outcome(check func(fallback bool) bool) string {
	return map[[2]bool]string{{true, true}: "on", {false, false}: "off", {true, false}: "fallback"}[[2]bool{
		check(true), check(false),
	}]
}

func TestFeatures(t *testing.T) {
	flags := parseSample(t)
	for name, want := range map[string]string{
		"Gallery.On": "on", "gALLERY.oN": "on", "éTÉ": "on", "off": "off", "One": "on", "Zero": "off",
		"Seven": "fallback", "Typo": "fallback", "Absent": "fallback", "": "fallback",
	} {
		assert.Equal(t, want, outcome(func(fallback bool) bool { return flags.Enabled(name, fallback) }), name)
	}
	assert.Len(t, flags.Warnings(), 5)
}

func TestFlights(t *testing.T) {
	flags := parseSample(t)
	type user = flagrefresh.User
	for _, tc := range []struct {
		flight string
		user   *user
		want   string
	}{
		{"ALL", nil, "on"}, {"Some", nil, "off"}, {"Absent", nil, "fallback"}, {"Null", nil, "fallback"},
		{"Wrong", &user{Name: "ann"}, "fallback"},
		{"Some", &user{}, "off"}, {"Some", &user{Name: "sAM"}, "on"}, {"Some", &user{Name: "Samuel"}, "off"},
		{"Some", &user{Name: "ſam"}, "off"}, {"Some", &user{Name: "\u212Aim"}, "off"},
		{"Some", &user{Email: "a@EXAMPLE.com"}, "on"}, {"Some", &user{Email: "Al <a@example.com>"}, "on"},
		{"Some", &user{Email: `"a@b"@example.com`}, "on"},
		{"Some", &user{Email: "a@sub.example.com"}, "off"}, {"Some", &user{Email: "a@b@example.com"}, "off"},
		{"Some", &user{Email: "@example.com"}, "off"},
		{"Some", &user{Email: "example.com", SiteAdmin: true}, "on"}, {"Nobody", &user{SiteAdmin: true}, "off"},
	} {
		assert.Equal(t, tc.want, outcome(func(fallback bool) bool {
			return flags.InFlight(tc.flight, tc.user, fallback)
		}), "%s %+v", tc.flight, tc.user)
	}
}

func TestBadTexts(t *testing.T) {
	for text, want := range map[string]string{
		`{"Features": {"A": 1, "a": 0}}`: "used twice", `{"Features": [1]}`: "wrong type", `null`: "object", `[]`: "array",
		`{"Features": {`: "ends too early", ``: "empty", `{"GalleryDb": {}}`: "neither Features nor Flights",
	} {
		_, err := flagrefresh.Parse([]byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestChecksAllocateNothing(t *testing.T) {
	flags, long := parseSample(t), strings.Repeat("é", 500)
	user := &flagrefresh.User{Name: long, Email: "Al <a@EXAMPLE.COM>"}
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		if !flags.Enabled("GALLERY.ON", false) || flags.Enabled(long, false) || !flags.InFlight("some", user, false) {
			t.Fail()
		}
	}))
}

func BenchmarkCheck(b *testing.B) {
	flags, user := parseSample(b), &flagrefresh.User{Name: "ann", Email: "ann@example.com"}
	for name, check := range map[string]func() bool{
		"feature":    func() bool { return flags.Enabled("Gallery.On", false) },
		"other-case": func() bool { return flags.Enabled("gallery.on", false) },
		"flight":     func() bool { return flags.InFlight("Some", user, false) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				check()
			}
		})
	}
}
