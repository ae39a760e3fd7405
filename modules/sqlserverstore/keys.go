package sqlserverstore

import (
	"encoding/base64"
	"strings"
	"sync"
)

// sortedBase64 has its digits in the order of ASCII, so it keeps the order of what it encodes.
var sortedBase64 = sync.OnceValue(func() *base64.Encoding {
	return base64.NewEncoding("-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz").WithPadding(base64.NoPadding)
})

// encodeKey returns the stored form of a name or a key. SQL Server ignores trailing spaces, orders text by UTF-16
// and allows 900 bytes in a primary key. The stored form is ASCII without spaces, at most 801 bytes for 600, and sorts
// as the key's bytes do.
//
// Plain characters stand for themselves. At the first other byte comes a marker that sorts where that byte does,
// and then the rest of the key in base 64.
func encodeKey(key string) string {
	for i := range len(key) {
		if marker := markerOf(key[i]); marker != "" {
			return key[:i] + marker + sortedBase64().EncodeToString([]byte(key[i:]))
		}
	}
	return key
}

func markerOf(c byte) string {
	switch {
	case c <= '#':
		return "#"
	case c == '[' || c == '\\':
		return "["
	case c >= '~':
		return "~"
	}
	return ""
}

func decodeKey(stored string) (string, error) {
	at := strings.IndexAny(stored, "#[~")
	if at < 0 {
		return stored, nil
	}
	rest, err := sortedBase64().DecodeString(stored[at+1:])
	return stored[:at] + string(rest), err
}

// keyList returns a list in which T-SQL finds a stored key by looking for '!' + key + '!'.
func keyList(keys []string) string {
	var list strings.Builder
	for _, key := range keys {
		list.WriteString("!" + encodeKey(key))
	}
	return list.String() + "!"
}
