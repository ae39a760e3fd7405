package broker

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/jobmill/jobmill/modules/settings/dotnetjson"
)

// ErrUndecodable is in the error of a body that is not the JSON of the handler's type.
var ErrUndecodable = errors.New("the body cannot be decoded")

// Body returns the bytes of an AMQP body: its data sections, or a value that is text or bytes.
// Any other value, and a sequence, come as JSON. It returns nil for a message without a body.
func Body(data [][]byte, sequence [][]any, value any) ([]byte, error) {
	if len(sequence) > 0 {
		value = append([]any{}, slices.Concat(sequence...)...)
	}
	switch value := value.(type) {
	case nil:
	case string:
		return []byte(value), nil
	case []byte:
		return value, nil
	default:
		body, err := json.Marshal(jsonValue(value))
		if err != nil {
			return nil, fmt.Errorf("%w: it is an AMQP value that JSON cannot hold, such as NaN", ErrUndecodable)
		}
		return body, nil
	}
	if len(data) == 1 {
		return data[0], nil
	}
	return bytes.Join(data, nil), nil
}

// jsonValue gives an AMQP value's maps keys of text, and writes its UUIDs as text.
func jsonValue(value any) any {
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.Map:
		object := make(map[string]any, v.Len())
		for key, element := range v.Seq2() {
			object[fmt.Sprint(key.Interface())] = jsonValue(element.Interface())
		}
		return object
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		array := make([]any, v.Len())
		for i := range array {
			array[i] = jsonValue(v.Index(i).Interface())
		}
		return array
	case v.Kind() == reflect.Array:
		return fmt.Sprint(value)
	}
	return value
}

// Decode reads a JSON body into item, which must be zero. Names match in any case. It also takes what .NET
// writes: a byte order mark, UTF-16, a DateTime without a zone (as UTC), a TimeSpan, "/Date(ms)/",
// numbers in quotes, and the envelope of its legacy SDK. A []byte gets a copy of the body as it is.
func Decode[T any](body []byte, item *T) error {
	if raw, ok := any(item).(*[]byte); ok {
		*raw = bytes.Clone(body)
		return nil
	}
	body, err := openEnvelope(body)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUndecodable, err)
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
	if err := reading.rewrite(&document.Root, reflect.TypeOf(target), "the body"); err != nil {
		return err
	}
	return dotnetjson.Unmarshal(document.Root.Pack(), target)
}

// IDText returns an AMQP id as text. It may also be a number, a UUID or bytes, and is "" if absent.
func IDText(id any) string {
	switch id := id.(type) {
	case nil:
		return ""
	case []byte:
		return hex.EncodeToString(id)
	default:
		return fmt.Sprint(id)
	}
}
