package redact

import (
	"slices"
	"strings"
)

// ShellArguments writes names as the last arguments of a command that a person may paste into a POSIX shell.
// It quotes those that a shell would interpret, and starts with "--" if one of them could pass for a flag.
func ShellArguments(names ...string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/@"
	var words []string
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "-") }) {
		words = append(words, "--")
	}
	for _, name := range names {
		if name == "" || strings.Trim(name, plain) != "" {
			name = "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
		}
		words = append(words, name)
	}
	return strings.Join(words, " ")
}
