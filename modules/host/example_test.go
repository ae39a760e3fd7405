package host_test

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/host"
)

type Options struct {
	Name  string `arg:",required" help:"whom to greet"`
	Times int    `min:"1" help:"greetings in each pass"`
}

type Greeter struct {
	options Options
	out     io.Writer
}

func newGreeter(options Options, streams host.Streams) *Greeter {
	return &Greeter{options, streams.Stdout}
}

func (g *Greeter) Run(context.Context) error {
	for range g.options.Times {
		fmt.Fprintln(g.out, "hello,", g.options.Name)
	}
	return nil
}

func ExampleMain() {
	host.Main(newGreeter, argparse.Declare(Options{Times: 1}))
}

func ExampleProgram_Run() {
	program := host.New(newGreeter,
		argparse.Declare(Options{Times: 1}),
		host.Defaults("-Interval", "60", "-LogLevel", "warn"),
	)
	fmt.Println(program.Check())
	code := program.Run(context.Background(), []string{"-Name", "Ada", "-Once"}, nil, os.Stdout, os.Stderr)
	fmt.Println(code)
	// Output:
	// <nil>
	// hello, Ada
	// 0
}
