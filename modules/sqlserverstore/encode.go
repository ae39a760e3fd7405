package sqlserverstore

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// table builds the JSON array of arrays that carries any number of rows in one parameter.
// Give each row every value: not all engines keep the columns of short rows in line.
type table struct {
	json []byte
	rows int
	long *longTexts // Needed only for text.
}

// longTexts holds the texts of a call that are too long for a typed column of OPENJSON. Their rows
// have a reference in their place, which the macro $whole follows.
type longTexts []string

const maxShortText = 4000

func (l longTexts) String() string { return `["` + strings.Join(l, `","`) + `"]` }

// row starts a row; the calls that follow add its values.
func (t *table) row() *table {
	if t.rows++; t.rows == 1 {
		t.json = append(t.json, "[["...)
	} else {
		t.json = append(t.json[:len(t.json)-1], "],["...)
	}
	return t
}

func (t *table) String() string {
	if t.rows == 0 {
		return "[]"
	}
	return string(t.json[:len(t.json)-1]) + "]]"
}

func (t *table) null() *table {
	t.json = append(t.json, "null,"...)
	return t
}

func (t *table) int(value int) *table { return t.int64(int64(value)) }

func (t *table) int64(value int64) *table {
	t.json = append(strconv.AppendInt(t.json, value, 10), ',')
	return t
}

func (t *table) float(value float64) *table {
	t.json = append(strconv.AppendFloat(t.json, value, 'f', 9, 64), ',')
	return t
}

func (t *table) bool(value bool) *table { return t.int(bit(value)) }

func bit(value bool) int {
	if value {
		return 1
	}
	return 0
}

func (t *table) time(value time.Time) *table {
	if value.IsZero() {
		return t.null()
	}
	return t.int64(value.UnixMicro())
}

// name adds a string that needs no escape: an id, a hash or a checked name.
func (t *table) name(value string) *table {
	t.json = append(append(append(t.json, '"'), value...), '"', ',')
	return t
}

func (t *table) id(id queue.ID) *table { return t.name(id.String()) }

// text adds free text, or null if that is empty.
func (t *table) text(value string) *table {
	if value == "" {
		return t.null()
	}
	return t.textOrEmpty(value)
}

func (t *table) textOrEmpty(value string) *table {
	packed := pack(value)
	if len(packed) > maxShortText {
		*t.long = append(*t.long, packed)
		packed = "%L" + strconv.Itoa(len(*t.long)-1) // No packed text starts like this.
	}
	return t.name(packed)
}

// pack gives the stored form of free text, which needs no escape within JSON: T-SQL engines differ
// in how they undo those. A double quote becomes an apostrophe, which keeps JSON short and readable;
// apostrophes, backslashes, percent signs and control characters are percent-encoded.
func pack(text string) string {
	const digits = "0123456789ABCDEF"
	packed := make([]byte, 0, len(text)+8)
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"':
			packed = append(packed, '\'')
		case c == '\'' || c == '\\' || c == '%' || c < ' ':
			packed = append(packed, '%', digits[c>>4], digits[c&15])
		default:
			packed = append(packed, c)
		}
	}
	return string(packed)
}

// text scans a column that pack wrote. NULL is "".
type text string

func (t *text) Scan(value any) error {
	packed, _ := value.(string)
	unpacked, err := url.PathUnescape(strings.ReplaceAll(packed, "'", `"`))
	*t = text(unpacked)
	return err
}

func (t text) bytes() []byte {
	if t == "" {
		return nil
	}
	return []byte(t)
}

// number scans any integer column. NULL is 0.
type number int64

func (n *number) Scan(value any) error {
	integer, _ := value.(int64)
	*n = number(integer)
	return nil
}

func (n number) time() time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(n)).UTC()
}

func (n number) duration() time.Duration {
	return time.Duration(min(max(int64(n), 0), queue.Forever.Microseconds())) * time.Microsecond
}

// revivableState is how a job that was cancelled for a parent's sake is stored.
const revivableState = 9

func (n number) state() queue.State {
	if n == revivableState {
		return queue.Cancelled
	}
	return queue.State(n)
}

func stateMask(states []queue.State) (mask int) {
	if len(states) == 0 {
		states = queue.States()
	}
	for _, state := range states {
		if mask |= 1 << state; state == queue.Cancelled {
			mask |= 1 << revivableState
		}
	}
	return mask
}

// jobID scans an id. NULL is the zero id.
type jobID queue.ID

func (id *jobID) Scan(value any) error {
	if text, ok := value.(string); ok {
		return (*queue.ID)(id).UnmarshalText([]byte(text))
	}
	*id = jobID{}
	return nil
}

// hash stands for a key in indexes, which cannot hold a long one, and would ignore its trailing spaces.
func hash(prefix, key string) string {
	sum := sha256.Sum256([]byte(prefix + "\x00" + key))
	return hex.EncodeToString(sum[:16])
}
