package cron

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // Zones must load on a machine without zone files.

	ics "github.com/arran4/golang-ical"
)

// newerWindowsZones are the entries of Unicode CLDR that the library's table lacks, or has as they once were.
var newerWindowsZones = map[string]string{
	"Alberta Standard Time":           "America/Edmonton",
	"British Columbia Standard Time":  "America/Vancouver",
	"Central Asia Standard Time":      "Asia/Bishkek",
	"E. Europe Standard Time":         "Europe/Chisinau",
	"Manitoba Standard Time":          "America/Winnipeg",
	"Mountain Standard Time (Mexico)": "America/Mazatlan",
	"Qyzylorda Standard Time":         "Asia/Qyzylorda",
	"Ulaanbaatar Standard Time":       "Asia/Ulaanbaatar",
	"Volgograd Standard Time":         "Europe/Volgograd",
	"Yukon Standard Time":             "America/Whitehorse",
}

// LoadLocation returns the zone with an IANA name, such as "Europe/Oslo", or a Windows name, such as
// "Eastern Standard Time". Empty means UTC.
// It uses the machine's zone files, or a built-in copy where there are none.
func LoadLocation(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if location, err := time.LoadLocation(cmp.Or(newerWindowsZones[name], name)); err == nil {
		return location, nil
	}
	if location := ics.WindowsTimezoneToIANA(name); location != nil {
		return location, nil
	}
	return nil, fmt.Errorf(`cron: unknown time zone %.80q; use an IANA or a Windows name with its exact case, `+
		`such as "Europe/Oslo", "Eastern Standard Time" or "UTC"`, name)
}
