// Package flagrefresh reads feature flags and flights from a blob or a file, and keeps them fresh in
// the background. A check takes no lock and allocates nothing.
package flagrefresh

import "strings"

// User is whom a flight is checked for.
type User struct {
	Name, Email string
	SiteAdmin   bool
}

// Flags is one version of the flags. It never changes. A nil *Flags knows no flag.
type Flags struct {
	features names[feature]
	flights  names[flight]
	warnings []string
}

// A flag that is in the text but could not be read is not valid.
type (
	feature struct{ valid, known, enabled bool }
	flight  struct {
		valid, all, siteAdmins bool
		accounts, domains      names[struct{}]
	}
)

// Enabled reports whether the feature is on, or returns fallback if it is unknown. Names ignore case.
func (f *Flags) Enabled(name string, fallback bool) bool {
	if f != nil {
		if found, _ := f.features.get(name); found.known {
			return found.enabled
		}
	}
	return fallback
}

// InFlight reports whether the flight includes user, or returns fallback if it is unknown.
// A nil user is in only the flights that are open to all.
func (f *Flags) InFlight(name string, user *User, fallback bool) bool {
	if f == nil {
		return fallback
	}
	found, _ := f.flights.get(name)
	switch {
	case !found.valid:
		return fallback
	case found.all || user == nil:
		return found.all
	}
	return found.accounts.has(user.Name) || found.domains.has(mailHost(user.Email)) || found.siteAdmins && user.SiteAdmin
}

// Warnings lists what [Parse] ignored.
func (f *Flags) Warnings() []string { return f.warnings }

// mailHost returns the host of local@host or Name <local@host>, or "" if address is neither.
// net/mail would allocate.
func mailHost(address string) string {
	address = strings.TrimSpace(address)
	if open := strings.LastIndexByte(address, '<'); open >= 0 && strings.HasSuffix(address, ">") {
		address = address[open+1 : len(address)-1]
	}
	at := strings.LastIndexByte(address, '@')
	if at < 1 {
		return ""
	}
	local := address[:at]
	if len(local) > 2 && local[0] == '"' && strings.IndexByte(local[1:], '"') == len(local)-2 ||
		!strings.ContainsAny(local, "@<>()[],;:\\\" \t\r\n") {
		return address[at+1:]
	}
	return ""
}
