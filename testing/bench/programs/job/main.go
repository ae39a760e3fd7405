// Job is the least that a hosted job can do.
package main

import (
	"context"

	"github.com/jobmill/jobmill/modules/host"
)

type job struct{}

func (*job) Run(context.Context) error { return nil }

func main() { host.Main(func() *job { return &job{} }) }
