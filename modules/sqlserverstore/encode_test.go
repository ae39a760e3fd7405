package sqlserverstore

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func randomText(random *rand.Rand, most int, pieces ...string) string {
	var text strings.Builder
	for range random.IntN(most) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestKeysKeepTheirBytesAndTheirOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"\x01", " ", "!", `"`, "#", "$", "Z", "[", `\`, "]", "a", "}", "~", "\x7f", "é", "\uFFFD", "😀"}
	for range 20_000 {
		shared := randomText(random, 4, pieces...)
		a, b := shared+randomText(random, 4, pieces...), shared+randomText(random, 4, pieces...)
		stored := encodeKey(a)
		require.Equal(t, cmp.Compare(a, b), cmp.Compare(stored, encodeKey(b)), "%q and %q", a, b)
		require.False(t, strings.ContainsFunc(stored, func(c rune) bool { return c <= '"' || c == '\\' || c > '~' }), stored)
		decoded, err := decodeKey(stored)
		require.NoError(t, err)
		require.Equal(t, a, decoded)
	}
	assert.Equal(t, "mail/invoice:42", encodeKey("mail/invoice:42"))
	assert.Len(t, encodeKey(strings.Repeat("é", 300)), 801)
}

func TestJSONTravelsWithoutEscapesAndComesBackWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"q", "e", `"`, "'", "`", `\`, "~", "~L0", "~q", " ", "\n", "\r", "\t", "é", "😀", strings.Repeat("x", 1500)}
	for range 500 {
		original := randomText(random, 30, pieces...)
		b := &batch{}
		sent := (&table{batch: b}).row().json([]byte(original)).String()
		require.NotContains(t, sent+strings.Join(b.longTexts, ""), `\`)

		var rows [][]string
		require.NoError(t, json.Unmarshal([]byte(sent), &rows))
		stored := rows[0][0]
		require.LessOrEqual(t, len(stored), longestShortText)
		if stored == "~L0" {
			stored = b.longTexts[0]
		}
		for _, escape := range jsonEscapes() {
			stored = strings.ReplaceAll(stored, escape.standIn, string(escape.char))
		}
		require.Equal(t, original, stored)
	}
}
