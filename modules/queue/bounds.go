package queue

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	maxAttempts     = 10_000
	maxPriority     = 1000
	maxPayloadLimit = 64 << 20
	maxNameLength   = 100
	maxSlots        = 100_000
	maxPrefixLength = 50
	maxKeyLength    = 400
	maxParents      = 1000
	maxFailures     = 1_000_000 // A breaker counts up to this many.
	maxWeight       = 1_000_000
	mebibyte        = 1 << 20

	// A deadline must be well after 1970, whose start stands for none, and JSON cannot write a year past 9999.
	firstDeadlineYear, lastYear = 1971, 9999

	// MaxEnqueue is the most jobs that one call can enqueue.
	MaxEnqueue = 1_000_000
	// MaxEnqueueBytes is the most that the payloads of one call can add up to.
	MaxEnqueueBytes = 256 << 20
)

func checkRange[T cmp.Ordered](field string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %v; set it between %v and %v", field, value, least, most)
	}
	return nil
}

const kindPunctuation = "_-.:/"

func checkKindName(name string) error  { return checkName("kind", name, kindPunctuation) }
func checkQueueName(name string) error { return checkName("queue", name, "_-:/") }

func checkPrefix(prefix string) error {
	if prefix == "" {
		return nil
	}
	return cmp.Or(checkName("prefix", prefix, "_-"), checkRange("the length of Prefix", len(prefix), 1, maxPrefixLength))
}

// ValidKey reports whether key can be a unique key or a limit key: 1 to 400 bytes of UTF-8, without NUL.
// For any other text, such as one from outside, use its hash.
func ValidKey(key string) bool {
	return key != "" && len(key) <= maxKeyLength && utf8.ValidString(key) && !strings.ContainsRune(key, 0)
}

// checkKey refuses a key that a store cannot hold. Its error does not repeat the key, which is user data.
func checkKey(what, key string) error {
	if !ValidKey(key) {
		return fmt.Errorf("%w: %s must be 1 to %d bytes of UTF-8 without NUL, and has %d; hash a longer one",
			ErrInvalidName, what, maxKeyLength, len(key))
	}
	return nil
}

// checkName keeps names to characters that every store compares alike and every terminal shows.
func checkName(what, name, punctuation string) error {
	valid := name != "" && len(name) <= maxNameLength
	for i := 0; valid && i < len(name); i++ {
		c := name[i]
		valid = 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' ||
			strings.IndexByte(punctuation, c) >= 0
	}
	if !valid {
		return fmt.Errorf("%w: %s %.120q must be 1 to %d ASCII letters, digits or any of %q",
			ErrInvalidName, what, name, maxNameLength, punctuation)
	}
	return nil
}
