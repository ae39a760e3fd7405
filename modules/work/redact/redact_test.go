package redact_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/work/redact"
)

func TestMaskKnowsSecretsByTheirForm(t *testing.T) {
	var none *redact.Secrets
	for text, want := range map[string]string{
		"Server=a;Password=p w;Encrypt=true":     "Server=a;Password=***;Encrypt=true",
		`PWD = "a;""b";User=u`:                   "PWD = ***;User=u",
		"password='a;b'":                         "password=***",
		"AccountKey=ab+/c==;x=y":                 "AccountKey=***;x=y",
		"https://h/c?sv=1&sig=a%2Fb&se=2 is bad": "https://h/c?sv=1&sig=***&se=2 is bad",
		"sqlserver://sa:p@ss@host/db":            "sqlserver://sa:***@host/db",
		"refused eyJhbGc.eyJh-_.c2ln, sorry":     "refused ***, sorry",
		"design=good; mail a@example.com":        "design=good; mail a@example.com",
	} {
		assert.Equal(t, want, none.Mask(text))
	}
}

func TestMaskHidesAddedValuesHoweverTheyAreEscaped(t *testing.T) {
	secrets := &redact.Secrets{}
	for _, value := range []string{`a"b c&d`, "abcdef", "defghi", "on"} {
		secrets.Add(value)
	}
	assert.Equal(t, "*** *** *** ***", secrets.Mask(`a"b c&d a%22b+c%26d a\"b c\u0026d a""b c&d`))
	assert.Equal(t, "x***x on", secrets.Mask("xabcdefghix on"))
}

func TestCutAlwaysGivesCleanTextWithinItsLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "é", "😀", "\x00", "\xff", "\xf0\x9f"}
	for range 2000 {
		var text strings.Builder
		for range random.IntN(30) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		limit := 3 + random.IntN(40)
		cut := redact.Cut(text.String(), limit)
		require.LessOrEqual(t, len(cut), limit)
		require.True(t, utf8.ValidString(cut))
		require.NotContains(t, cut, "\x00")
	}
	assert.Equal(t, "abcd", redact.Cut("abcd", 4))
	assert.Equal(t, "a…", redact.Cut("a😀😀", 7))
}

func TestSecretKeysAreKnownInAnyCase(t *testing.T) {
	for key, want := range map[string]bool{
		"Password": true, "ACCOUNTKEY": true, "sig": true, "design": false, "user": false,
	} {
		assert.Equal(t, want, redact.IsSecretKey(key), key)
	}
}

func TestMaskJSONSeesThroughEscapes(t *testing.T) {
	secrets := new(redact.Secrets)
	secrets.Add("pä+ss")
	secrets.Add("48151623")
	for document, want := range map[string]string{
		`{"a":"Server=x;Password=y","b":"kept"}`: `{"a":"Server=x;Password=***","b":"kept"}`,
		`["p\u00E4\u002Bss", "\u00e4"]`:          `["***", "\u00e4"]`,
		`["Password\u003dy"]`:                    `["Password=***"]`,
		`{"pin":48151623}`:                       `"{\"pin\":***}"`,
		`["{\"a\":\"p\\u00e4+ss\"}"]`:            `["{\"a\":\"***\"}"]`,
		`{"n": 1}`:                               `{"n": 1}`,
	} {
		assert.Equal(t, want, string(secrets.MaskJSON([]byte(document))))
	}
}
