package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Search returns filter narrowed by what someone typed into a search box: by ID or by UniqueKey if
// that leaves a job, or else by Text. That choice changes as jobs come and go, so make it once,
// and use the result both to show jobs and to act on them.
func (q *Queue) Search(ctx context.Context, filter Filter, typed string) (Filter, error) {
	typed = strings.TrimSpace(typed)
	var exact []Filter
	if id, err := ParseID(typed); err == nil && !id.IsZero() {
		exact = append(exact, filter)
		exact[0].ID = id
	}
	if checkKey("", typed) == nil {
		exact = append(exact, filter)
		exact[len(exact)-1].UniqueKey = typed
	}
	for _, candidate := range exact {
		if page, err := q.List(ctx, candidate, Page{Size: 1}); err != nil || len(page.Jobs) > 0 {
			return candidate, err
		}
	}
	filter.Text = typed
	return filter, nil
}

// ShortIDLength is how much of the end of an id [Filter.Text] needs to find its job.
// Ids that are close in time start alike.
const ShortIDLength = 8

var spaceAfterName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`":\s+`) })

// sieve applies a filter's text and unique key to a job's redacted copy.
type sieve struct {
	key           string
	text, compact string // In lower case; compact is the text as JSON without spaces would have it.
	redact        func(*Job)
}

// needsSieve reports whether the filter has to read each job's text.
func (f *Filter) needsSieve() bool { return f.Text != "" || f.UniqueKey != "" }

// sift returns the rows whose jobs match the filter's text and unique key.
func (q *Queue) sift(ctx context.Context, filter Filter, rows []*driver.Job) (kept []*driver.Job, _ error) {
	text := strings.ToLower(filter.Text)
	s := &sieve{key: filter.UniqueKey, text: text, compact: spaceAfterName().ReplaceAllString(text, `":`), redact: filter.Redact}
	jobs, err := describeJobs(ctx, q.engine, q.cfg.Reader, rows, withAllErrors)
	for i, job := range jobs {
		if !s.rejects(job) {
			kept = append(kept, rows[i])
		}
	}
	return kept, err
}

// rejects may edit the job, but not the payload that it shares with its row.
func (s *sieve) rejects(job *Job) bool {
	if s.redact != nil {
		job.Payload = slices.Clone(job.Payload)
		s.redact(job)
	}
	if s.key != "" && job.UniqueKey != s.key {
		return true
	}
	return !s.isIn(job.UniqueKey) && !s.isInJSON(job.Payload) &&
		!slices.ContainsFunc(job.Errors, func(e AttemptError) bool { return s.isIn(e.Text) }) &&
		(len(s.text) < ShortIDLength || !strings.HasSuffix(job.ID.String(), s.text))
}

func (s *sieve) isIn(text string) bool { return strings.Contains(strings.ToLower(text), s.text) }

// isInJSON looks at the document as it is stored, and at its strings as people read them.
func (s *sieve) isInJSON(document []byte) bool {
	lower := bytes.ToLower(document)
	if bytes.Contains(lower, []byte(s.text)) || s.compact != s.text && bytes.Contains(lower, []byte(s.compact)) {
		return true
	}
	if !bytes.ContainsRune(document, '\\') {
		return false
	}
	tokens := json.NewDecoder(bytes.NewReader(document))
	tokens.UseNumber()
	for {
		token, err := tokens.Token()
		if text, _ := token.(string); err != nil || s.isIn(text) {
			return err == nil
		}
	}
}
