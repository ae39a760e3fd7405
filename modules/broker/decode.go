package broker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	"github.com/jobmill/jobmill/modules/settings/dotnetjson"
)

// ErrUndecodable is in the error of a body that is not the JSON of the handler's type.
var ErrUndecodable = errors.New("the body cannot be decoded")

// Body returns the bytes of an AMQP body: its data sections, or a value that is text or bytes.
func Body(data [][]byte, value any) []byte {
	switch value := value.(type) {
	case string:
		return []byte(value)
	case []byte:
		return value
	}
	if len(data) == 1 {
		return data[0]
	}
	return bytes.Join(data, nil)
}

// Decode reads a JSON body into item, which must be zero. Names match in any case. It also takes what .NET
// writes: a byte order mark, UTF-16, a DateTime without a zone (as UTC), a TimeSpan, "/Date(ms)/" and
// numbers in quotes. A []byte gets a copy of the body as it is.
func Decode[T any](body []byte, item *T) error {
	if raw, ok := any(item).(*[]byte); ok {
		*raw = bytes.Clone(body)
		return nil
	}
	if utf8.Valid(body) && !bytes.HasPrefix(bytes.TrimSpace(body), []byte("null")) && json.Unmarshal(body, item) == nil {
		return nil
	}
	*item = *new(T)
	if err := decodeDotNet(body, item); err != nil {
		return fmt.Errorf("%w as %v: %w", ErrUndecodable, reflect.TypeFor[T](), err)
	}
	return nil
}

func decodeDotNet(body []byte, target any) error {
	document, err := dotnetjson.Parse(body)
	if err != nil {
		return err
	}
	if document.Root.Value.Kind() == 'n' {
		return errors.New("it is null")
	}
	if err := translate(&document.Root, reflect.TypeOf(target), "the body"); err != nil {
		return err
	}
	return dotnetjson.Unmarshal(document.Root.Pack(), target)
}
