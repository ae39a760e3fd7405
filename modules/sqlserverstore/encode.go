package sqlserverstore

import (
	"encoding/hex"
	"strconv"
	"strings"
	"sync"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// table builds the JSON array of arrays that carries any number of rows in one parameter.
// It uses none of JSON's escapes, since T-SQL engines differ in how they undo them.
type table struct {
	batch *batch
	text  []byte
	rows  int
}

// row starts a row. The calls that follow add its values.
func (t *table) row() *table {
	if t.rows == 0 {
		t.text = append(t.text, "[["...)
	} else {
		t.text = append(t.text[:len(t.text)-1], "],["...)
	}
	t.rows++
	return t
}

// String returns the parameter. The table must have a row.
func (t *table) String() string { return string(t.text[:len(t.text)-1]) + "]]" }

func (t *table) null() *table {
	t.text = append(t.text, "null,"...)
	return t
}

func (t *table) int64(value int64) *table {
	t.text = append(strconv.AppendInt(t.text, value, 10), ',')
	return t
}

func (t *table) int(value int) *table { return t.int64(int64(value)) }

func (t *table) time(value driver.Time) *table { return t.int64(int64(value)) }

func (t *table) version(value driver.Version) *table { return t.int64(int64(value)) }

func (t *table) quoted(value string) *table {
	t.text = append(append(append(t.text, '"'), value...), '"', ',')
	return t
}

func (t *table) id(id driver.ID) *table { return t.quoted(id.String()) }

func (t *table) idOrNull(id driver.ID) *table {
	if id.IsZero() {
		return t.null()
	}
	return t.id(id)
}

func (t *table) lane(id driver.LaneID) *table { return t.quoted(hex.EncodeToString(id[:])) }

func (t *table) position(position driver.Position) *table {
	return t.time(position.At).id(position.Job)
}

func (t *table) key(value string) *table { return t.quoted(encodeKey(value)) }

// longestShortText is the most characters that a column of OPENJSON carries on every engine.
const longestShortText = 4000

// json adds JSON text, which the server stores as it is given here.
func (t *table) json(value []byte) *table {
	if value == nil {
		return t.null()
	}
	escaped := jsonEscaper().Replace(string(value))
	if len(escaped) <= longestShortText {
		return t.quoted(escaped)
	}
	reference := "~L" + strconv.Itoa(len(t.batch.longTexts)) // No escaped text starts like this.
	t.batch.longTexts = append(t.batch.longTexts, escaped)
	return t.quoted(reference)
}

type escape struct {
	char    byte
	standIn string
}

// jsonEscapes returns what stands for each character that cannot travel as it is, in the order in which
// the server puts the characters back.
func jsonEscapes() []escape {
	return []escape{{'"', "`"}, {'`', "~q"}, {'\\', "~b"}, {'\n', "~n"}, {'\r', "~r"}, {'\t', "~t"}, {'~', "~e"}}
}

var jsonEscaper = sync.OnceValue(func() *strings.Replacer {
	var pairs []string
	for _, escape := range jsonEscapes() {
		pairs = append(pairs, string(escape.char), escape.standIn)
	}
	return strings.NewReplacer(pairs...)
})
