package dashboard

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// readBody decodes the JSON object that a request carries. Its errors are in words that an operator can act on.
func readBody[T any](r *http.Request) (body T, _ error) {
	content, err := io.ReadAll(r.Body)
	if limit, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		text := fmt.Sprintf("The body is too large. Keep it within %d bytes.", limit.Limit)
		return body, &problem{http.StatusRequestEntityTooLarge, text}
	}
	if err != nil || !json.Valid(content) {
		return body, invalid("The body must be one JSON object with this action's fields.")
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, explainDecoding(err)
	}
	return body, nil
}

func explainDecoding(err error) *problem {
	if name, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
		return invalid("This action has no field %.60s.", name)
	}
	if _, badTime := errors.AsType[*time.ParseError](err); badTime || strings.HasPrefix(err.Error(), "Time.") {
		return invalid(`A time must look like "2030-01-31T12:00:00Z".`)
	}
	mismatch, known := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !known:
		return invalid("%s.", inPlainWords(err.Error()))
	case mismatch.Field == "":
		return invalid("The body must be one JSON object with this action's fields.")
	}
	field := mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:]
	return invalid("The field %q must be %s.", field, describeType(mismatch.Type))
}

func describeType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Duration]():
		return "a whole number of nanoseconds, up to 100 years"
	case kind == reflect.String, reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "a text in double quotes"
	case kind == reflect.Int:
		return "a whole number, and not a huge one"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Slice:
		return "a list"
	}
	return "an object"
}

// inPlainWords turns an error of the queue into the start of a sentence for an operator.
func inPlainWords(text string) string {
	return capitalize(strings.TrimPrefix(text, "queue: "))
}

// nameStates lists states as a sentence does.
func nameStates(states []queue.State) string {
	var text strings.Builder
	for i, state := range states {
		switch i {
		case 0:
		case len(states) - 1:
			text.WriteString(" or ")
		default:
			text.WriteString(", ")
		}
		text.WriteString(state.String())
	}
	return text.String()
}
