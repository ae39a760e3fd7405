package dashboard

import (
	"fmt"
	"html/template"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// templateFuncs return only plain values, so html/template escapes all of them.
func templateFuncs() template.FuncMap {
	return template.FuncMap{
		"number": operate.Number, "plural": operate.Plural, "span": operate.Span, "headline": operate.Headline,
		"limit": operate.DescribeLimit, "breaker": describeBreaker, "total": total, "share": share, "scope": partsOf,
		"kindScope":  func(name string) scopeParts { return partsOf(queue.Scope{Kind: name}) },
		"queueScope": func(name string) scopeParts { return partsOf(queue.Scope{Queue: name}) },
		"highlight":  highlight, "states": queue.States, "lower": strings.ToLower, "join": strings.Join, "split": strings.Fields,
		"link":    func(page string, pairs ...any) string { return address(page, setPairs(url.Values{}, pairs)) },
		"address": address,
		"pack": func(pairs ...any) map[string]any {
			packed := map[string]any{}
			for pair := range slices.Chunk(pairs, 2) {
				packed[fmt.Sprint(pair[0])] = pair[1]
			}
			return packed
		},
		"in": func(counts queue.Counts, name string) (int, error) {
			state, err := queue.ParseState(name)
			return counts[state], err
		},
		"title":   func(v any) string { return capitalize(fmt.Sprint(v)) },
		"short":   func(id queue.ID) string { return id.String()[len(id.String())-queue.ShortIDLength:] },
		"percent": func(fraction float64) int { return int(fraction * 100) },
		"stamp":   func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) },
		"forever": func(d time.Duration) bool { return d >= queue.Forever },
		"ago":     ago,
		"origin":  panicOrigin,
	}
}

// setPairs sets names to values in query, and removes those whose value is empty.
func setPairs(query url.Values, pairs []any) url.Values {
	for pair := range slices.Chunk(pairs, 2) {
		name, value := fmt.Sprint(pair[0]), fmt.Sprint(pair[1])
		query.Set(name, value)
		if value == "" {
			query.Del(name)
		}
	}
	return query
}

func address(page string, query url.Values) string {
	return strings.TrimSuffix(page+"?"+query.Encode(), "?")
}

func total(counts queue.Counts) (jobs int) {
	for _, n := range counts {
		jobs += n
	}
	return jobs
}

func ago(t time.Time) string {
	d := time.Since(t).Truncate(time.Second)
	if d.Abs() >= 5*time.Minute {
		d = d.Truncate(time.Minute)
	}
	switch {
	case d < 0:
		return "in " + operate.Span(d.Abs())
	case d > 0:
		return operate.Span(d) + " ago"
	}
	return "just now"
}

// panicOrigin returns the file and line of the first frame below a stack's panic that is not the runtime's.
func panicOrigin(stack string) string {
	_, below, _ := strings.Cut(stack, "\npanic(")
	lines := strings.Split(below, "\n")
	for i := 2; i+1 < len(lines); i += 2 {
		if !strings.HasPrefix(lines[i], "runtime.") && !strings.HasPrefix(lines[i], "internal/") {
			place, _, _ := strings.Cut(strings.TrimSpace(lines[i+1]), " +0x")
			return place
		}
	}
	return ""
}

func capitalize(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// share writes a fraction in percent, and never rounds it to none or to all.
func share(fraction float64) string {
	switch percent := fraction * 100; {
	case percent > 0 && percent < 1:
		return "<1%"
	case percent > 99 && percent < 100:
		return ">99%"
	default:
		return fmt.Sprintf("%.0f%%", percent)
	}
}

func describeBreaker(breaker queue.Breaker) string {
	return "Opens after " + operate.Plural(breaker.Failures, "failure") + ", probes every " + operate.Span(breaker.Probe)
}

// scopeParts is a scope as the buttons of a page carry it.
type scopeParts struct{ Type, Name, Key string }

func partsOf(scope queue.Scope) scopeParts {
	switch {
	case scope.Queue != "":
		return scopeParts{Type: "queue", Name: scope.Queue}
	case scope.Kind != "":
		return scopeParts{Type: "kind", Name: scope.Kind}
	}
	return scopeParts{Type: "group", Name: scope.Group, Key: scope.Key}
}

// Hidden reports whether the key's name is masked, so that no button could name it.
func (p scopeParts) Hidden() bool { return p.Key == redact.Placeholder }

func (p scopeParts) String() string {
	switch {
	case p.Key != "":
		return "key " + p.Name + ":" + p.Key
	case p.Type == "group":
		return "keys of " + p.Name
	}
	return p.Type + " " + p.Name
}
