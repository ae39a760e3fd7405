package dotnetjson_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/jobmill/jobmill/modules/settings/dotnetjson"
)

type document struct {
	Name  string
	Sizes []int
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const text = "// Top.\n{\n\t\"name\": \"é // kept\", /* Inline. */\n\t\"SIZES\": [1, 2,],\n\t\"Unknown\": " +
		"null,\n} // No line end."
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		for _, enc := range []encoding.Encoding{
			unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
			unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		} {
			data, err := enc.NewEncoder().Bytes([]byte(strings.ReplaceAll(text, "\n", lineEnd)))
			require.NoError(t, err)
			before := string(data)
			var got document
			require.NoError(t, dotnetjson.Unmarshal(data, &got))
			assert.Equal(t, document{"é // kept", []int{1, 2}}, got)
			assert.Equal(t, before, string(data))
		}
	}
}

func TestErrorsGiveThePlaceAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                              "the text is empty",
		"{\"Name\": \"hunter2\xe9\"}":      "save it as UTF-8",
		"{\x00}\x00":                       "save it as UTF-8",
		"{\n\"Name\": hunter2}":            "line 2, column 9: a name or a value is missing or malformed",
		"{\n\"Name\": #{hunter2}}":         "line 2, column 9: a name or a value is missing or malformed",
		`{"Name": "C:\hunter2"}`:           `write a backslash as \\`,
		`{"Name": "a"hunter2"}`:            "a comma or a closing bracket is missing",
		`{"Name" "hunter2"}`:               "a colon is missing",
		`{"Name": "hunter2`:                "the text ends too early",
		`{} hunter2`:                       "more text after the end",
		"{\"Name\": \"\",\n\"name\": 1}":   `line 2: the name "name" is used twice`,
		"{\n\n\"Sizes\": [\"hunter2\"]\n}": "line 3: Sizes cannot be this string",

		strings.Repeat("[", 65) + strings.Repeat("]", 65): "deeper than the limit of 64",
		"[" + strings.Repeat("0,", 500_000) + "0]":        "more than the limit of 500000 values",
		strings.Repeat(" ", dotnetjson.MaxSize+1):         "larger than the limit of 4 MiB",
	} {
		err := dotnetjson.Unmarshal([]byte(text), &document{})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
