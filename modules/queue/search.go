package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Search returns filter narrowed by what someone typed into a search box. It takes that for an id, a unique key,
// the start or end of an id, or a limit key if that leaves a job, and otherwise for Text. That choice changes
// as jobs come and go, so make it once, and use the result both to show jobs and to act on them.
func (q *Queue) Search(ctx context.Context, filter Filter, typed string) (Filter, error) {
	typed = strings.TrimSpace(typed)
	for _, meaning := range meaningsOf(filter, typed) {
		job, err := q.firstMatch(ctx, meaning)
		if err != nil {
			return meaning, err
		}
		if job == nil {
			continue
		}
		if meaning.IDPart != "" && strings.HasSuffix(job.ID.String(), meaning.IDPart) { // The end of an id is random.
			meaning.ID, meaning.IDPart = job.ID, ""
		}
		return meaning, nil
	}
	filter.Text = typed
	return filter, nil
}

// meaningsOf returns the filters that what was typed can stand for, the likeliest first.
func meaningsOf(filter Filter, typed string) (meanings []Filter) {
	add := func(narrow func(*Filter)) {
		meaning := filter
		narrow(&meaning)
		meanings = append(meanings, meaning)
	}
	id, err := ParseID(typed)
	isID := err == nil && !id.IsZero()
	if isID {
		add(func(f *Filter) { f.ID = id })
	}
	if checkKey("", typed) == nil {
		add(func(f *Filter) { f.UniqueKey = typed })
	}
	lower := strings.ToLower(typed)
	if !isID && len(lower) >= ShortIDLength && strings.Trim(lower, "0123456789abcdef-") == "" {
		add(func(f *Filter) { f.IDPart = lower })
	}
	group, key, _ := strings.Cut(typed, ":")
	if filter.LimitKey == "" && checkGroupName(group) == nil && checkKey("", key) == nil && !strings.HasPrefix(key, " ") {
		add(func(f *Filter) { f.LimitKey = typed })
	}
	return meanings
}

// idSearchTime is how long [Queue.Search] goes through the ids of all jobs before it tries another meaning.
const idSearchTime = 4 * time.Second

// firstMatch returns some job that matches, or nil if it has found none in the time that a search has.
func (q *Queue) firstMatch(ctx context.Context, filter Filter) (*Job, error) {
	searching := ctx
	if filter.IDPart != "" {
		var cancel context.CancelFunc
		searching, cancel = context.WithTimeout(ctx, idSearchTime)
		defer cancel()
	}
	found, err := q.List(searching, filter, Page{Size: 1, Steady: true}) // Unfinished jobs are the likeliest.
	switch {
	case err == nil && len(found.Jobs) > 0:
		return found.Jobs[0], nil
	case searching.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, err
}

// ShortIDLength is how much of the start or the end of an id a search needs. Ids that are close in time start alike,
// so lists show the end.
const ShortIDLength = 8

var spaceAfterName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`":\s+`) })

// sieve applies a filter's text and keys to a job's redacted copy.
type sieve struct {
	key, limitKey string
	text, compact string // Both are in lower case. In compact, the text is written as in JSON without spaces.
	redact        func(*Job)
}

// needsSieve reports whether the filter has to read each job's text.
func (f *Filter) needsSieve() bool {
	return f.Text != "" || f.UniqueKey != "" || f.LimitKey != "" && f.Redact != nil
}

// sift returns the rows whose jobs match the filter's text and keys.
func (q *Queue) sift(ctx context.Context, filter Filter, rows []*driver.Job) (kept []*driver.Job, _ error) {
	text := strings.ToLower(filter.Text)
	s := &sieve{
		key: filter.UniqueKey, limitKey: filter.LimitKey, redact: filter.Redact,
		text: text, compact: spaceAfterName().ReplaceAllString(text, `":`),
	}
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
	if s.key != "" && job.UniqueKey != s.key || !strings.HasPrefix(job.LimitKey, s.limitKey) {
		return true
	}
	inError := func(e AttemptError) bool { return s.isIn(e.Text) }
	return !s.isIn(job.UniqueKey) && !s.isIn(job.LimitKey) && !s.isInJSON(job.Payload) &&
		!slices.ContainsFunc(job.Errors, inError) && !s.isEndOf(job.ID.String())
}

func (s *sieve) isEndOf(id string) bool {
	return len(s.text) >= ShortIDLength && (strings.HasPrefix(id, s.text) || strings.HasSuffix(id, s.text))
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
