package secretinject

import "strings"

const mark = "$$"

// HasPlaceholder reports whether text names a secret.
func HasPlaceholder(text string) bool {
	_, _, _, found := cutPlaceholder(text)
	return found
}

// cutPlaceholder splits text around its first placeholder. Marks pair up from the left, and a pair
// with only blanks between is plain text.
func cutPlaceholder(text string) (before, name, after string, found bool) {
	for rest := text; ; {
		_, opened, _ := strings.Cut(rest, mark)
		name, rest, found = strings.Cut(opened, mark)
		if !found {
			return text, "", "", false
		}
		if strings.TrimSpace(name) != "" {
			return text[:len(text)-len(opened)-len(mark)], name, rest, true
		}
	}
}

// substitute replaces each placeholder, asking once for each name. A secret is never scanned, so
// whatever it holds arrives intact.
func substitute(text string, secret func(name string) (string, error)) (string, error) {
	before, name, rest, found := cutPlaceholder(text)
	if !found {
		return text, nil
	}
	if before == "" && rest == "" {
		return secret(name)
	}
	var resolved strings.Builder
	values := map[string]string{}
	for ; found; before, name, rest, found = cutPlaceholder(rest) {
		if _, ok := values[name]; !ok {
			value, err := secret(name)
			if err != nil {
				return "", err
			}
			values[name] = value
		}
		resolved.WriteString(before + values[name])
	}
	return resolved.String() + before, nil
}
