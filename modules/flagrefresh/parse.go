package flagrefresh

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jobmill/jobmill/modules/settings/dotnetjson"
)

type object = map[string]json.RawMessage

// Parse reads flags in the forms that [dotnetjson] accepts:
//
//	{"Features": {"F": "Enabled"}, "Flights": {"G": {"All": false, "SiteAdmins": true, "Accounts": [], "Domains": []}}}
//
// One mistake does not block the rest: an unknown property is ignored, a flag that cannot be read is
// unknown, and both are in [Flags.Warnings]. Bad syntax, or names that differ only in case, are an error.
func Parse(data []byte) (*Flags, error) {
	var root object
	if err := dotnetjson.Unmarshal(data, &root); err != nil {
		return nil, err
	}
	f := &Flags{}
	var features, flights object
	if err := f.decode("the flags", root, map[string]any{"Features": &features, "Flights": &flights}); err != nil {
		return nil, err
	}
	if features == nil && flights == nil && f.warnings != nil {
		return nil, errors.New("the text has neither Features nor Flights; is it the right file?")
	}
	for name, raw := range features {
		status := readStatus(raw)
		f.features.set(name, status)
		if !status.valid {
			f.warn("the feature %q is ignored: it must be Enabled or Disabled", name)
		}
	}
	for name, raw := range flights {
		read, err := f.readFlight(name, raw)
		f.flights.set(name, read)
		if err != nil {
			f.warn("the flight %q is ignored: %v", name, err)
		}
	}
	slices.Sort(f.warnings)
	return f, nil
}

func (f *Flags) warn(format string, args ...any) {
	f.warnings = append(f.warnings, fmt.Sprintf(format, args...))
}

// decode fills targets from the properties with their names, in any case.
func (f *Flags) decode(owner string, properties object, targets map[string]any) error {
	if properties == nil {
		return errors.New("an object in braces is expected")
	}
	known := map[string]string{} // The names are in lower case, which is how dotnetjson tells them apart.
	for target := range targets {
		known[strings.ToLower(target)] = target
	}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if target, ok := known[strings.ToLower(name)]; !ok {
			f.warn("the unknown property %q of %s is ignored", name, owner)
		} else if json.Unmarshal(properties[name], targets[target]) != nil {
			return fmt.Errorf("%s has a value of the wrong type", target)
		}
	}
	return nil
}

func readStatus(raw json.RawMessage) feature {
	word := strings.ToLower(strings.Trim(string(raw), `" `))
	switch word {
	case "enabled", "1", "true":
		return feature{valid: true, known: true, enabled: true}
	case "disabled", "0", "false":
		return feature{valid: true, known: true}
	}
	_, err := strconv.Atoi(word)
	return feature{valid: err == nil}
}

// lenientBool also takes what a status may be.
type lenientBool bool

func (b *lenientBool) UnmarshalJSON(raw []byte) error {
	status := readStatus(raw)
	*b = lenientBool(status.enabled)
	if !status.known && string(raw) != "null" {
		return errors.New("not true or false")
	}
	return nil
}

func (f *Flags) readFlight(name string, raw json.RawMessage) (flight, error) {
	var (
		properties        object
		all, siteAdmins   lenientBool
		accounts, domains []string
	)
	_ = json.Unmarshal(raw, &properties) // It stays nil unless raw is an object.
	targets := map[string]any{"All": &all, "SiteAdmins": &siteAdmins, "Accounts": &accounts, "Domains": &domains}
	if err := f.decode("the flight "+strconv.Quote(name), properties, targets); err != nil {
		return flight{}, err
	}
	return flight{
		valid: true, all: bool(all), siteAdmins: bool(siteAdmins), accounts: setOf(accounts), domains: setOf(domains),
	}, nil
}

func setOf(members []string) (set names[struct{}]) {
	for _, member := range members {
		set.set(member, struct{}{})
	}
	return set
}

// inherit gives each flag that could not be read its previous value, so that a slip of the keyboard flips nothing.
func (f *Flags) inherit(previous *Flags) {
	if previous != nil {
		inherit(f.features, previous.features, func(v feature) bool { return v.valid })
		inherit(f.flights, previous.flights, func(v flight) bool { return v.valid })
	}
}

func inherit[V any](current, previous names[V], valid func(V) bool) {
	for name, value := range current.exact {
		if !valid(value) {
			current.exact[name], _ = previous.get(name)
		}
	}
}
