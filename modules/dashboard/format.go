package dashboard

import (
	"fmt"
	"html/template"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// templateFuncs return only plain values, so html/template escapes all of them.
func templateFuncs() template.FuncMap {
	return template.FuncMap{
		"number": number, "plural": plural, "span": span, "limit": describeLimit, "headline": headline, "total": total,
		"highlight": highlight, "states": queue.States, "lower": strings.ToLower, "join": strings.Join, "split": strings.Fields,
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
		"title":   func(v any) string { s := fmt.Sprint(v); return strings.ToUpper(s[:1]) + s[1:] },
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
		if query.Set(name, value); value == "" {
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

func number(n int) string {
	digits := strconv.Itoa(n)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// span writes a duration in its two largest units.
func span(d time.Duration) string {
	two := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		text := fmt.Sprintf("%d%s", d/large, largeName)
		if rest := d % large / small; rest > 0 {
			text += fmt.Sprintf(" %d%s", rest, smallName)
		}
		return text
	}
	switch {
	case d >= 24*time.Hour:
		return two(24*time.Hour, "d", time.Hour, "h")
	case d >= time.Hour:
		return two(time.Hour, "h", time.Minute, "m")
	case d >= time.Minute:
		return two(time.Minute, "m", time.Second, "s")
	case d >= time.Second:
		return d.Truncate(100 * time.Millisecond).String()
	}
	return fmt.Sprintf("%dms", max(d, 0).Milliseconds())
}

func ago(t time.Time) string {
	d := time.Since(t).Truncate(time.Second)
	if d.Abs() >= 5*time.Minute {
		d = d.Truncate(time.Minute)
	}
	switch {
	case d < 0:
		return "in " + span(d.Abs())
	case d > 0:
		return span(d) + " ago"
	}
	return "now"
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

func describeLimit(limit queue.Limit) string {
	var parts []string
	if limit.Concurrency > 0 {
		parts = append(parts, number(limit.Concurrency)+" at once")
	}
	if limit.Rate > 0 {
		parts = append(parts, number(limit.Rate)+" per "+span(limit.Per))
	}
	return strings.Join(parts, ", ")
}

// headline is the start of an error.
func headline(text string) string {
	return redact.Cut(operate.Gist(text), 300)
}
