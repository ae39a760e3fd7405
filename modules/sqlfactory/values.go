package sqlfactory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// values is a connection string, split, with its secrets in place.
type values map[key]string

// pair is one Key=Value. A part without an equals sign has only a value.
type pair struct{ name, value string }

var grammar = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:([^=;]+)=\s*("(?:""|[^"])*"|'(?:''|[^'])*'|[^;"'\s][^;]*|)\s*|([^=;]*))(?:;|$)`)
})

// readValues splits text before it resolves any secret, so that no character of a secret is syntax.
// A placeholder that stands in place of a pair holds pairs, or the whole string.
func readValues(ctx context.Context, text string, resolve Resolver) (values, error) {
	pairs, err := split(strings.TrimSpace(text))
	if err != nil {
		return nil, err
	}
	v, known := values{}, knownKeys()
	for i, p := range pairs {
		written := p.value
		if resolve != nil && strings.Contains(written, "$$") {
			p.value, err = resolve(ctx, written)
			if err != nil {
				return nil, err
			}
		}
		switch k, ok := known[fold(p.name)]; {
		case ok:
			v[k] = p.value
		case p.name == "" && p.value != written:
			inner, err := readValues(ctx, p.value, nil)
			if err != nil {
				return nil, fmt.Errorf("in %s: %w", written, err)
			}
			maps.Copy(v, inner)
		case p.name == "":
			return nil, fmt.Errorf("part %d is not Key=Value; put a value that holds a semicolon in quotes", i+1)
		case slices.ContainsFunc(pairs[:i], func(p pair) bool { return known[fold(p.name)] == keyPassword }):
			// This may be the rest of a password that holds a semicolon, so it is not repeated.
			return nil, fmt.Errorf("the key of part %d is unknown; correct it, "+
				"or put a value that holds a semicolon in quotes", i+1)
		default:
			return nil, fmt.Errorf("the key %.40q is unknown; correct or remove it", p.name)
		}
	}
	return v, nil
}

func split(text string) (pairs []pair, err error) {
	switch {
	case text == "":
		return nil, errors.New("it is empty; set it, as in Server=host;Database=name;User ID=name")
	case strings.HasPrefix(strings.ToLower(text), "sqlserver://"):
		return splitURL(text)
	}
	for text != "" {
		match := grammar().FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("part %d has no key, or a quote that does not close at its end; "+
				"double a quote inside quotes", len(pairs)+1)
		}
		text = text[len(match[0]):]
		p := pair{strings.TrimSpace(match[1]), strings.TrimSpace(match[2] + match[3])}
		if match[2] != "" && strings.ContainsAny(match[2][:1], `"'`) {
			quote := p.value[:1]
			p.value = strings.ReplaceAll(p.value[1:len(p.value)-1], quote+quote, quote)
		}
		if p != (pair{}) {
			pairs = append(pairs, p)
		}
	}
	return pairs, nil
}

// splitURL reads sqlserver://user:password@host:port/instance?key=value.
func splitURL(text string) ([]pair, error) {
	invalid := errors.New("it is not a valid URL; percent-encode the special characters in its password and values")
	u, err := url.Parse(text)
	if err != nil || u.Fragment != "" || strings.Contains(u.Path, "@") {
		return nil, invalid
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, invalid
	}
	server := u.Hostname()
	if instance := strings.Trim(u.Path, "/"); instance != "" {
		server += `\` + instance
	}
	if u.Port() != "" {
		server += "," + u.Port()
	}
	pairs := []pair{{string(keyServer), server}}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if _, known := knownKeys()[fold(name)]; !known && strings.Contains(u.RawQuery, "@") {
			return nil, invalid // This may be the rest of a password that holds a question mark.
		}
		pairs = append(pairs, pair{name, query.Get(name)})
	}
	if password, _ := u.User.Password(); u.User != nil {
		pairs = append(pairs, pair{string(keyUser), u.User.Username()}, pair{string(keyPassword), password})
	}
	return pairs, nil
}
