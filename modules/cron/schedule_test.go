package cron_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	gocron "github.com/netresearch/go-cron"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/cron"
)

func parse(t testing.TB, expr, zone string) *cron.Schedule {
	t.Helper()
	location, err := cron.LoadLocation(zone)
	require.NoError(t, err)
	var options []cron.ParseOption
	if len(strings.Fields(expr)) == 6 {
		options = append(options, cron.WithSeconds())
	}
	schedule, err := cron.Parse(expr, location, options...)
	require.NoError(t, err)
	return schedule
}

func TestNext(t *testing.T) {
	const layout = "2006-01-02T15:04"
	for name, c := range map[string]struct{ expr, zone, times string }{ // In UTC; the first is the start.
		"S12, a skipped time": {
			"0 2 * * *", "America/New_York", "2027-03-13T00:00 2027-03-13T07:00 2027-03-14T07:00 2027-03-15T06:00",
		},
		"skipped times fire once": {
			"0,30 2,3 * * *", "America/New_York", "2027-03-14T00:00 2027-03-14T07:00 2027-03-14T07:30 2027-03-15T06:00",
		},
		"a repeated time": {
			"30 1 * * *", "America/New_York", "2027-11-07T00:00 2027-11-07T05:30 2027-11-08T06:30",
		},
		"from the second pass": {"30 1 * * *", "America/New_York", "2027-11-07T06:10 2027-11-08T06:30"},
		"hourly, forward": {
			"30 * * * *", "America/New_York", "2027-03-14T06:00 2027-03-14T06:30 2027-03-14T07:30",
		},
		"hourly, back": {
			"@hourly", "America/New_York", "2027-11-07T04:30 2027-11-07T05:00 2027-11-07T06:00 2027-11-07T07:00",
		},
		"steps in a window, back": {
			"*/30 1 * * *", "America/New_York",
			"2027-11-07T05:00 2027-11-07T05:30 2027-11-07T06:00 2027-11-07T06:30 2027-11-08T06:00",
		},
		"half an hour forward": {
			"15 2 * * *", "Australia/Lord_Howe", "2027-10-02T00:00 2027-10-02T15:30 2027-10-03T15:15",
		},
		"half an hour back": {
			"45 1 * * *", "Australia/Lord_Howe", "2027-04-03T00:00 2027-04-03T14:45 2027-04-04T15:15",
		},
		"no midnight":               {"@daily", "America/Havana", "2027-03-13T12:00 2027-03-14T05:00 2027-03-15T04:00"},
		"two midnights":             {"@daily", "America/Havana", "2027-11-06T12:00 2027-11-07T04:00 2027-11-08T05:00"},
		"the end of a leap year":    {"0 0 2 1 *", "Europe/Oslo", "2040-12-30T12:00 2041-01-01T23:00"},
		"a leap day past a century": {"0 0 29 2 *", "", "2096-03-01T00:00 2104-02-29T00:00"},
		"either day field":          {"0 0 13 * FRI", "utc", "2027-01-07T00:00 2027-01-08T00:00 2027-01-13T00:00"},
		"the last day":              {"0 0 L * *", "", "2027-01-31T00:00 2027-02-28T00:00"},
		"the nearest weekday":       {"0 0 2W * ?", "", "2026-12-31T00:00 2027-01-01T00:00"},
		"the second Tuesday":        {"0 0 * * TUE#2", "", "2027-01-01T00:00 2027-01-12T00:00"},
		"7 is Sunday":               {" 0\t0 * * 7\r\n", "", "2027-01-01T00:00 2027-01-03T00:00"},
		"an interval":               {"@Every 1h30m", "Europe/Oslo", "2027-03-28T00:07 2027-03-28T01:37"},
		"before 1970":               {"0 6 * * *", "", "1969-12-30T07:00 1969-12-31T06:00 1970-01-01T06:00"},
	} {
		t.Run(name, func(t *testing.T) {
			schedule, times := parse(t, c.expr, c.zone), strings.Fields(c.times)
			at, err := time.Parse(layout, times[0])
			require.NoError(t, err)
			for _, want := range times[1:] {
				at = schedule.Next(at)
				require.Equal(t, want, at.UTC().Format(layout))
			}
		})
	}
}

func TestDays(t *testing.T) {
	for fields, want := range map[string]string{ // The first dates from 2027, which starts on a Friday.
		"* * SAT-MON/2":   "01-02 01-04 01-09 01-11",
		"* * 5-2/2":       "01-01 01-03 01-05 01-08",
		"* * MON-SUN/3":   "01-03 01-04 01-07 01-10",
		"*/2 * 3":         "01-13 01-27 02-03",
		"13 * */5":        "06-13 08-13",
		"1-31/2 * 3":      "01-01 01-03 01-05 01-06",
		"* * 5L":          "01-29 02-26",
		"? * FRIL":        "01-29 02-26",
		"* * 7L,mon#1":    "01-04 01-31",
		"LW * *":          "01-29 02-26 03-31",
		"L-2W * *":        "01-29 02-26 03-29 04-28 05-28",
		"L-1W 1,5 *":      "01-29 05-31",
		"L-30W * *":       "01-01 03-01 05-03",
		"15,L-2W * *":     "01-15 01-29 02-15",
		"L-2W * TUE#1":    "01-05 01-29 02-02",
		"L-2W * */3":      "04-28 12-29",
		"L-2W,L-9W FEB ?": "02-19 02-26",
	} {
		schedule, at := parse(t, "0 0 "+fields, ""), time.Date(2026, 12, 31, 12, 0, 0, 0, time.UTC)
		for date := range strings.FieldsSeq(want) {
			at = schedule.Next(at)
			require.Equal(t, "2027-"+date, at.Format(time.DateOnly), fields)
		}
	}
}

func TestWindowsZones(t *testing.T) {
	for windows, iana := range map[string]string{
		"Eastern Standard Time":      "America/New_York",
		"W. Europe Standard Time":    "Europe/Berlin",
		"UTC-11":                     "Etc/GMT+11",
		"Central Asia Standard Time": "Asia/Bishkek",
		"Yukon Standard Time":        "America/Whitehorse",
	} {
		assert.Equal(t, iana, parse(t, "@daily", windows).Location().String())
	}
}

func TestEveryZoneKeepsItsRhythm(t *testing.T) {
	for _, zone := range []string{"America/New_York", "Europe/Dublin", "Australia/Lord_Howe", "America/Havana", "America/Santiago",
		"Asia/Beirut", "Africa/Cairo", "Africa/Casablanca", "Antarctica/Troll", "Pacific/Chatham"} {
		for _, expr := range []string{
			"0 0 * * *", "30 0 * * *", "45 1 * * *", "0 2 * * *", "50 2 * * *", "0 3 * * *", "30 23 * * *",
		} {
			schedule := parse(t, expr, zone)
			day := time.Date(2027, 1, 1, 0, 0, 0, 0, schedule.Location())
			for at, i := day.Add(-time.Second), 0; i < 800; i++ {
				at = schedule.Next(at)
				require.Equal(t, time.Date(2027, 1, 1+i, 12, 0, 0, 0, time.UTC).Format(time.DateOnly),
					at.Format(time.DateOnly), "%s in %s", expr, zone)
			}
		}
		schedule := parse(t, "*/15 * * * *", zone)
		for at := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() < 2028; at = at.Add(15 * time.Minute) {
			if next := schedule.Next(at); next.Sub(at) != 15*time.Minute {
				require.Failf(t, "a gap", "%s: %v after %v", zone, next, at)
			}
		}
	}
}

func TestNextAgreesWithTheLibraryInUTC(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] + " " }
	library := gocron.MustNewParser(
		gocron.Second | gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow | gocron.DowOrDom)
	for range 1000 {
		expr := pick("*", "0", "59", "*/7", "10-20") + pick("*", "0", "59", "5,55", "50-10") + pick("*",
			"0", "23", "9-17/2") +
			pick("*", "1", "28", "10-15") + pick("*", "2", "nov-feb") + pick("*", "0", "MON-FRI")
		want, err := library.Parse("TZ=UTC " + expr)
		require.NoError(t, err)
		schedule, at := parse(t, expr, ""), time.Unix(random.Int64N(4e9), random.Int64N(1e9)).UTC()
		for range 3 {
			require.Equal(t, want.Next(at), schedule.Next(at), "%s after %v", expr, at)
			at = schedule.Next(at)
		}
	}
}

func TestParseNamesTheCause(t *testing.T) {
	for expr, cause := range map[string]string{
		" ":                        "empty",
		"* * * *":                  "4 fields",
		"* * * * * *":              "set Seconds",
		"60 * * * *":               "above maximum (59)",
		"*/0 * * * *":              "step",
		", * * * *":                "lacks a value",
		"*-5 * * * *":              "lacks a value",
		"0 0 30 2 *":               "never fire",
		"0 0 31 4,6 *":             "never fire",
		"0 0 * * FUN":              "fun",
		"0 0 L-31W * *":            "at most 30",
		"0 0 L-30W 2 *":            "never fire",
		"0 0 * * 9-1/2":            "9",
		"@reboot":                  "no such descriptor",
		"@triggered":               "no such descriptor",
		"@every 7d":                "168h",
		"@every":                   "needs a duration",
		"@every 0s":                "at least 1s",
		"CRON_TZ=UTC 0 0 * * *":    "TimeZone",
		strings.Repeat("1,", 1000): "limit",
	} {
		_, err := cron.Parse(expr, nil)
		require.ErrorContains(t, err, cause)
	}
	_, err := cron.Parse("* * * * *", nil, cron.WithSeconds())
	require.ErrorContains(t, err, "needs 6")
	_, err = cron.LoadLocation("Mars/Olympus")
	assert.ErrorContains(t, err, "IANA")
}

func BenchmarkNext(b *testing.B) {
	for _, expr := range []string{"*/5 * * * * *", "0 2 * * *"} {
		b.Run(expr, func(b *testing.B) {
			schedule, start := parse(b, expr, "America/New_York"), time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
			for at := start; b.Loop(); {
				at = schedule.Next(at)
				if at.Unix() > start.Unix()+1e8 {
					at = start
				}
			}
		})
	}
}
