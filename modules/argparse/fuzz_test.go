package argparse_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/argparse"
)

// Each name gives the word after its first use, and no message repeats a value.
func FuzzParse(f *testing.F) {
	f.Add("-dbg -Count 3 -count 4 -Once")
	f.Add("-Wait SECRET --mode=SECRET -Mode -x SECRET")
	f.Add("-Once  SECRET -")
	set, err := argparse.Describe(struct {
		Once  bool
		Count int `min:"1"`
		Wait  time.Duration
		Since *time.Time
		Mode  string `oneof:"a,b"`
	}{})
	require.NoError(f, err)

	f.Fuzz(func(t *testing.T, line string) {
		// The marker is put into every value, and into no name.
		const marker = "\x00secret\x00"
		words := strings.Split(strings.ReplaceAll(line, "\x00", ""), " ")
		for i, word := range words {
			if !strings.HasPrefix(word, "-") || strings.Contains(word, "=") {
				words[i] = strings.ReplaceAll(word, "SECRET", marker)
			}
		}
		args, err := argparse.Parse(words)
		if err != nil {
			require.NotContains(t, err.Error(), marker)
			return
		}
		if strings.EqualFold(words[0], "-dbg") {
			words = words[1:]
		}
		for _, word := range words {
			if name, isName := strings.CutPrefix(word, "-"); isName {
				want := "True"
				if next := 1 + slices.IndexFunc(words,
					func(w string) bool { return strings.EqualFold(w, word) }); next < len(words) && words[next][0] != '-' {
					want = words[next]
				}
				got, _ := args.Lookup(name)
				require.Equal(t, want, got)
			}
		}
		messages := argparse.Warnings(args, set)
		if err := argparse.Check(args, set); err != nil {
			messages = append(messages, err.Error())
		}
		require.NotRegexp(t, `[\x00-\x09\x0b-\x1f]|\\x00`, strings.Join(messages, "\n"))
	})
}
