package cron

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // Zones must load on a machine without zone files.
)

// LoadLocation returns the zone with an IANA name, such as "Europe/Oslo". Empty means UTC.
// It uses the machine's zone files, or a built-in copy where there are none.
func LoadLocation(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	location, err := time.LoadLocation(name)
	switch {
	case err == nil:
		return location, nil
	case strings.Contains(strings.ToLower(name), " time"):
		return nil, fmt.Errorf(`cron: %q looks like a Windows time zone; use its IANA name, as "America/New_York" for "Eastern Standard Time" (in .NET, TimeZoneInfo.TryConvertWindowsIdToIanaId gives it)`, name)
	}
	return nil, fmt.Errorf(`cron: unknown time zone %.80q; use an IANA name with its exact case, such as "Europe/Oslo" or "UTC"`, name)
}
