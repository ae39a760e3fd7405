package host

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"

	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/work"
)

// owned is what the program's plain constructors have built, in order.
type owned struct {
	mu     sync.Mutex
	values []reflect.Value
}

// track returns a function like constructor that also records its results. A result that was a
// parameter, or is already recorded, is only being passed on under another type.
func (o *owned) track(constructor reflect.Value) any {
	call := constructor.Call
	if constructor.Type().IsVariadic() {
		call = constructor.CallSlice
	}
	return reflect.MakeFunc(constructor.Type(), func(params []reflect.Value) []reflect.Value {
		results := call(params)
		if err := errorOf(results); err != nil {
			safe := work.Safe(err) // dig unwraps it.
			results[len(results)-1] = reflect.ValueOf(&safe).Elem()
			return results
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, result := range results {
			same := func(other reflect.Value) bool { return result.Comparable() && result.Equal(other) }
			if !isNil(result) && !slices.ContainsFunc(params, same) && !slices.ContainsFunc(o.values, same) {
				o.values = append(o.values, result)
			}
		}
		return results
	}).Interface()
}

// close closes the values that can be, each before those that it was built from.
func (o *owned) close(ctx context.Context) error {
	o.mu.Lock()
	values := slices.Clone(o.values)
	o.mu.Unlock()
	var problems []error
	for _, value := range slices.Backward(values) {
		problems = append(problems, loop.Close(ctx, value.Interface()))
	}
	return errors.Join(problems...)
}
