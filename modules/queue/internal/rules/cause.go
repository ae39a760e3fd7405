package rules

import (
	"hash/fnv"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// gistLines is how many lines of an error tell its cause. It reaches the status and the code in an error of the Azure SDK.
const gistLines = 5

// Gist returns the start of an error's text as one line: those of its first five that say anything.
func Gist(text string) string {
	lines := strings.SplitN(text, "\n", gistLines+1)
	lines = slices.DeleteFunc(lines[:min(len(lines), gistLines)], func(line string) bool {
		return strings.Trim(line, "-= \t\r") == ""
	})
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	return strings.Join(lines, " ")
}

// FailureOf returns the group of a job that failed with an error. Jobs of one kind share a group if their errors
// have the same cause. What differs from job to job is left out: numbers, ids, mail addresses, quoted values and
// the ends of paths. Status codes, error numbers and the server that failed are kept.
func FailureOf(kind, text string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(kind))
	for _, word := range causeOf(text) {
		hash.Write([]byte(" " + word))
	}
	return int64(hash.Sum64()>>1 | 1)
}

// Wording returns the words of an error, without its numbers, ids and mail addresses. It keeps the quoted values
// and the paths that [FailureOf] leaves out, so it can tell apart errors that share a group.
func Wording(text string) string {
	text = patterns().mailAddress.ReplaceAllString(Gist(text), " ")
	return strings.Join(slices.DeleteFunc(strings.FieldsFunc(text, separatesWords), hasDigit), " ")
}

// errorPatterns recognises the parts of an error that are more than words.
type errorPatterns struct{ mailAddress, quoted, url, path, server *regexp.Regexp }

var patterns = sync.OnceValue(func() errorPatterns {
	return errorPatterns{
		mailAddress: regexp.MustCompile(`[\pL\pN._%+'-]+@[\pL\pN-]+(?:\.[\pL\pN-]+)+`),
		// A quotation that has a space or a URL in it is a message, and one that follows a colon is a field of a JSON reply.
		quoted: regexp.MustCompile("(^|[\\s(=\\[])(?:\"[^\"\\s:]*\"|'[^'\\s:]*'|`[^`\\s:]*`)"),
		url:    regexp.MustCompile(`^[a-z][a-z0-9+]*://(?:[^/@]*@)?([^/?#]*)(?:/([^/?#]*))?`),
		path:   regexp.MustCompile(`^(?:\.{0,2}/|[A-Za-z]:\\)(?:([^/\\]*)[/\\])?`),
		server: regexp.MustCompile(`^([A-Za-z][\w.-]*|\d+(?:\.\d+){3}):(\d{2,5})$`),
	}
})

// causeOf returns the words of an error that tell its cause.
func causeOf(text string) (cause []string) {
	if IsLostWorker(text) {
		text = LostWorker // Which node it was makes no other cause.
	}
	text = patterns().quoted.ReplaceAllString(Gist(text), "$1")
	previous, afterColon := "", true
	for token := range strings.FieldsSeq(text) {
		if place, isPlace := placeOf(strings.Trim(token, `"'()<>,.:;`)); isPlace {
			cause = append(cause, place...)
			previous, afterColon = "", true
			continue
		}
		for word := range strings.FieldsFuncSeq(patterns().mailAddress.ReplaceAllString(token, " "), separatesWords) {
			if !hasDigit(word) || isCode(word, previous, afterColon) {
				cause = append(cause, word)
			}
			previous, afterColon = strings.ToLower(word), false
		}
		afterColon = strings.HasSuffix(token, ":")
	}
	return cause
}

// firstPassingPort is where the ports begin that a system hands out for one connection or one run.
const firstPassingPort = 32768

// placeOf returns what counts of a URL, a path or a server's address.
func placeOf(token string) (words []string, isPlace bool) {
	if _, remote, isPair := strings.Cut(token, "->"); isPair { // Go names both ends of a connection.
		token = remote
	}
	if parts := patterns().url.FindStringSubmatch(token); parts != nil {
		return append([]string{parts[1]}, unlessPersonal(parts[2])...), true
	}
	if parts := patterns().path.FindStringSubmatch(token); parts != nil {
		return unlessPersonal(parts[1]), true
	}
	parts := patterns().server.FindStringSubmatch(token)
	if parts == nil || !hasDigit(parts[1]) && !strings.Contains(parts[1], ".") && parts[1] != "localhost" {
		return nil, false // A token such as order:17 is no server.
	}
	if port, _ := strconv.Atoi(parts[2]); port >= firstPassingPort {
		return parts[1:2], true
	}
	return parts[1:], true
}

// unlessPersonal returns the first part of a path, unless it looks like an id or a file's name.
func unlessPersonal(part string) []string {
	if hasDigit(part) || strings.ContainsAny(part, ".@") {
		return nil
	}
	return []string{part}
}

// isCode reports whether a word with digits is a status or an error's number, by the word before it.
func isCode(word, previous string, afterColon bool) bool {
	const longestStatus, longestErrorNumber = len("1205"), len("23505")
	switch previous {
	case "status", "code", "statuscode", "response", "http":
		return len(word) <= longestStatus
	case "errno", "sqlstate":
		return len(word) <= longestErrorNumber
	case "error", "msg":
		if !afterColon { // In "error: 17 rows are bad", the number is a count.
			return len(word) <= longestErrorNumber
		}
	case "returned", "got", "with", "responded", "replied", "answered":
		return isFailingStatus(word)
	}
	return afterColon && isFailingStatus(word) || strings.HasPrefix(word, "ORA-") || strings.HasPrefix(word, "AADSTS")
}

// isFailingStatus reports whether a word is a status with which an HTTP or mail server refuses a request.
func isFailingStatus(word string) bool {
	status, _ := strconv.Atoi(word)
	for _, span := range [][2]int{{400, 431}, {450, 455}, {499, 511}, {520, 535}, {550, 556}} {
		if span[0] <= status && status <= span[1] {
			return true
		}
	}
	return false
}

func hasDigit(word string) bool { return strings.ContainsFunc(word, unicode.IsDigit) }

func separatesWords(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' }
