// Package endpoint reads what settings say about where a service is.
package endpoint

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// suggestedKeys is how many of the known keys an error names.
const suggestedKeys = 8

// Pairs splits one of Azure's connection strings, "Key=Value;Key=Value", in which nothing is quoted.
// It trims keys and values, and puts keys in lower case. If any keys are given, it refuses all others.
// Its errors repeat nothing of text.
func Pairs(text string, keys ...string) (map[string]string, error) {
	pairs := map[string]string{}
	for i, part := range strings.Split(text, ";") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		key, value, isPair := strings.Cut(part, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		known := slices.IndexFunc(keys, func(name string) bool { return strings.ToLower(name) == key })
		_, repeated := pairs[key]
		switch {
		case len(keys) > 0 && (!isPair || known < 0):
			return nil, fmt.Errorf("part %d is not Key=Value with a known key, such as %s", i+1,
				strings.Join(keys[:min(len(keys), suggestedKeys)], ", "))
		case !isPair || key == "":
			return nil, fmt.Errorf("part %d is not Key=Value", i+1)
		case repeated && known >= 0:
			return nil, fmt.Errorf("it has %s twice; remove one", keys[known])
		case repeated:
			return nil, fmt.Errorf("part %d repeats an earlier key; remove one", i+1)
		}
		pairs[key] = strings.TrimSpace(value)
	}
	return pairs, nil
}

// IsLoopback reports whether host, which has no port, can only be this machine. It looks nothing up.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}
