package flagrefresh

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// names is a map whose keys ignore case. A look-up makes no folded copy of its key.
type names[V any] struct {
	exact  map[string]V
	folded map[uint64][]string
}

func (n *names[V]) set(name string, value V) {
	if n.exact == nil {
		n.exact, n.folded = map[string]V{}, map[uint64][]string{}
	}
	if _, ok := n.exact[name]; !ok {
		hash := foldedHash(name)
		n.folded[hash] = append(n.folded[hash], name)
	}
	n.exact[name] = value
}

func (n *names[V]) get(name string) (value V, ok bool) {
	value, ok = n.exact[name]
	if ok || n.exact == nil {
		return value, ok
	}
	for _, candidate := range n.folded[foldedHash(name)] {
		if strings.EqualFold(candidate, name) {
			return n.exact[candidate], true
		}
	}
	return value, false
}

func (n *names[V]) has(name string) bool {
	_, ok := n.get(name)
	return ok && name != ""
}

// These are the parameters of the 64-bit FNV hash.
const fnvOffset, fnvPrime = 14695981039346656037, 1099511628211

// foldedHash is FNV-1a over upper-case runes. As in .NET, no letter outside ASCII folds into it, so
// that "ſam" is not the account "sam".
func foldedHash(name string) uint64 {
	hash := uint64(fnvOffset)
	for _, r := range name {
		if 'a' <= r && r <= 'z' {
			r -= 'a' - 'A'
		} else if r >= utf8.RuneSelf && unicode.ToUpper(r) >= utf8.RuneSelf {
			r = unicode.ToUpper(r)
		}
		hash = (hash ^ uint64(r)) * fnvPrime
	}
	return hash
}
