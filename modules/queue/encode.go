package queue

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"
)

// encode writes JSON without HTML escapes, so that stored text can be searched as it was written.
func encode(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, fmt.Errorf("the value does not encode as JSON: %w", err)
	}
	data := bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
	if !utf8.Valid(data) { // Only a json.RawMessage or a MarshalJSON method can do this.
		return nil, errors.New("the value's JSON is not valid UTF-8; put raw bytes in a []byte field")
	}
	if !bytes.Contains(data, []byte("{}")) {
		return data, nil
	}
	if hidden := hiddenStruct(reflect.ValueOf(value)); hidden != nil {
		return nil, fmt.Errorf("a %v would be stored as {}, since none of its fields is exported; "+
			"export them, or give it MarshalJSON and UnmarshalJSON methods", hidden)
	}
	return data, nil
}

// hiddenStruct returns the type of a struct within value whose fields encoding/json all drops because they
// are not exported, or nil. The value has been encoded, so it has no cycle.
func hiddenStruct(value reflect.Value) reflect.Type {
	if !value.IsValid() || encodesItself(value) {
		return nil
	}
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		return hiddenStruct(value.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range value.Seq2() {
			if hidden := hiddenStruct(element); hidden != nil {
				return hidden
			}
		}
	case reflect.Struct:
		return hiddenInStruct(value)
	}
	return nil
}

func hiddenInStruct(value reflect.Value) reflect.Type {
	shown, dropped := false, false
	for _, field := range reflect.VisibleFields(value.Type()) {
		inner, err := value.FieldByIndexErr(field.Index)
		switch {
		case err != nil, field.Anonymous && field.Tag == "", field.Tag.Get("json") == "-", field.Type.Size() == 0:
		case !field.IsExported():
			dropped = true
		default:
			shown = true
			if hidden := hiddenStruct(inner); hidden != nil {
				return hidden
			}
		}
	}
	if dropped && !shown {
		return value.Type()
	}
	return nil
}

func encodesItself(value reflect.Value) bool {
	valueType := value.Type()
	if value.CanAddr() {
		valueType = reflect.PointerTo(valueType)
	}
	return valueType.Implements(reflect.TypeFor[json.Marshaler]()) ||
		valueType.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}
