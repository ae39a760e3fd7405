package sqlite

import (
	"bytes"
	"fmt"
	"math"
	"time"
	"unsafe"

	"github.com/ncruces/go-sqlite3"
)

// JSON is a parameter that is stored as text, or as NULL if it is nil.
type JSON []byte

// Value is the value of a parameter.
type Value struct {
	kind   kind
	number int64
	text   string
	bytes  []byte
}

type kind uint8

const (
	unknown kind = iota
	null
	integer
	float
	text
	jsonText
	blob
)

// ValueOf converts one of the types of database/sql/driver.Value, an int or a [JSON]. No other type can be bound.
func ValueOf(arg any) Value {
	switch arg := arg.(type) {
	case nil:
		return Value{kind: null}
	case int64:
		return Value{kind: integer, number: arg}
	case int:
		return Value{kind: integer, number: int64(arg)}
	case bool:
		if arg {
			return Value{kind: integer, number: 1}
		}
		return Value{kind: integer}
	case float64:
		return Value{kind: float, number: int64(math.Float64bits(arg))}
	case string:
		return Value{kind: text, text: arg}
	case time.Time:
		return Value{kind: text, text: arg.Format(time.RFC3339Nano)}
	case []byte:
		return bytesValue(blob, arg)
	case JSON:
		return bytesValue(jsonText, arg)
	}
	return Value{}
}

func bytesValue(of kind, data []byte) Value {
	if data == nil {
		return Value{kind: null}
	}
	return Value{kind: of, bytes: data}
}

// Plain returns the value in a type that every driver takes.
func (v *Value) Plain() any {
	switch v.kind {
	case integer:
		return v.number
	case float:
		return math.Float64frombits(uint64(v.number))
	case text:
		return v.text
	case jsonText:
		return string(v.bytes)
	case blob:
		return v.bytes
	}
	return nil
}

// longestRemembered is the length of the longest value that a statement remembers.
const longestRemembered = 64

// bind sets a parameter. SQLite keeps it between runs, and most are the same for each row of a change.
func (s *statement) bind(index int, v *Value) error {
	if v.kind == unknown || index > len(s.bound) {
		return fmt.Errorf("parameter %d is not in the statement, or has a type that SQLite cannot store", index)
	}
	last := &s.bound[index-1]
	if last.kind == v.kind && last.number == v.number && last.text == v.text && bytes.Equal(last.bytes, v.bytes) {
		return nil
	}
	last.kind = unknown
	if err := v.bindTo(s.Stmt, index); err != nil {
		return err
	}
	if len(v.text)+len(v.bytes) <= longestRemembered {
		last.kind, last.number, last.text, last.bytes = v.kind, v.number, v.text, append(last.bytes[:0], v.bytes...)
	}
	return nil
}

func (v *Value) bindTo(stmt *sqlite3.Stmt, index int) error {
	switch v.kind {
	case integer:
		return stmt.BindInt64(index, v.number)
	case float:
		return stmt.BindFloat(index, math.Float64frombits(uint64(v.number)))
	case text:
		return stmt.BindText(index, v.text)
	case jsonText:
		return stmt.BindText(index, unsafe.String(unsafe.SliceData(v.bytes), len(v.bytes))) // SQLite makes its own copy at once.
	case blob:
		return stmt.BindBlob(index, v.bytes)
	}
	return stmt.BindNull(index)
}

// ClearBindings sets every parameter to NULL.
func (s *statement) ClearBindings() error {
	for i := range s.bound {
		s.bound[i].kind = unknown
	}
	return s.Stmt.ClearBindings()
}
