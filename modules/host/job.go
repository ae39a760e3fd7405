package host

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/work"
)

func checkJobConstructor(newJob any) error {
	t := reflect.TypeOf(newJob)
	if t.Kind() != reflect.Func || reflect.ValueOf(newJob).IsNil() || t.IsVariadic() || t.NumOut() == 0 || t.NumOut() > 2 ||
		t.NumOut() == 2 && t.Out(1) != reflect.TypeFor[error]() {
		return fmt.Errorf("the job's constructor is a %v; "+
			"pass a function that returns the job and optionally an error, or nil for no job", t)
	}
	if !t.Out(0).Implements(reflect.TypeFor[loop.Job]()) {
		return fmt.Errorf("the job's constructor returns %v, which has no method Run(context.Context) error", t.Out(0))
	}
	return nil
}

// prepare is the part of Init that comes before the job's constructor.
func (p *process) prepare(ctx context.Context) error {
	if err := p.source.Reload(); err != nil {
		return err
	}
	return callAll(ctx, p.groups.Checks)
}

// initialize is the loop's Init step.
func (p *process) initialize(ctx context.Context) (loop.Job, error) {
	if err := p.prepare(ctx); err != nil {
		return nil, err
	}
	if p.newJob == nil {
		return nil, nil
	}
	params, err := p.jobParameters(ctx)
	if err != nil {
		return nil, err
	}
	results := reflect.ValueOf(p.newJob).Call(params)
	if err := errorOf(results); err != nil {
		return nil, err
	}
	if isNil(results[0]) {
		return nil, fmt.Errorf("the job's constructor returned a nil %v and no error", results[0].Type())
	}
	return results[0].Interface().(loop.Job), nil
}

// jobParameters takes the constructor's parameters from the container, which keeps each for good.
// The context and the argument structs must not be kept, so they are made afresh: the latter may
// hold a secret that has been rotated.
func (p *process) jobParameters(ctx context.Context) ([]reflect.Value, error) {
	types := append(slices.Collect(reflect.TypeOf(p.newJob).Ins()), reflect.TypeFor[argparse.Resolver]())
	var params []reflect.Value
	collect := reflect.MakeFunc(reflect.FuncOf(types, nil, false), func(values []reflect.Value) []reflect.Value {
		params = slices.Clone(values)
		return nil
	})
	if err := p.invoke(collect.Interface()); err != nil {
		return nil, err
	}
	last := len(params) - 1
	resolve := params[last].Interface().(argparse.Resolver)
	for i, t := range types[:last] {
		if t == reflect.TypeFor[context.Context]() {
			params[i] = reflect.ValueOf(ctx)
		} else if at := slices.IndexFunc(p.sets, func(set *argparse.Set) bool { return set.Type() == t }); at >= 0 {
			bound, err := p.sets[at].Bind(ctx, p.args, resolve)
			if err != nil {
				return nil, err
			}
			params[i] = reflect.ValueOf(bound)
		}
	}
	return params[:last], nil
}

// invoke calls function in the container. Its error is the failed constructor's own, without dig's chain.
func (p *process) invoke(function any) error {
	return work.Isolate(func() error { return explain(work.Safe(p.container.Invoke(function))) })
}

func errorOf(results []reflect.Value) error {
	if len(results) == 0 || results[len(results)-1].Type() != reflect.TypeFor[error]() {
		return nil
	}
	err, _ := results[len(results)-1].Interface().(error)
	return err
}

func isNil(value reflect.Value) bool {
	switch value.Kind() {
	case reflect.Interface:
		return value.IsNil() || isNil(value.Elem())
	case reflect.Pointer, reflect.Func:
		return value.IsNil()
	default:
		return false
	}
}
