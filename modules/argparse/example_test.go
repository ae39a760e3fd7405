package argparse_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/argparse"
)

type Options struct {
	Directory string `arg:",required,literal" help:"the tree to read"`
	Slots     int    `min:"1" help:"files read at once"`
}

func Example() {
	args, err := argparse.Parse([]string{"-directory", "/srv", "-Once"})
	if err != nil {
		log.Fatal(err)
	}
	once, _ := args.Lookup("once")

	options := Options{Slots: 10}
	err = argparse.Bind(context.Background(), args, &options, nil)
	fmt.Println(once, options, err)
	// Output: True {/srv 10} <nil>
}

func ExampleHelp() {
	set, err := argparse.Describe(Options{Slots: 10})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(argparse.Help(nil, set))
	// Output:
	// Arguments:
	//   -Directory text  the tree to read (required)
	//   -Slots integer   files read at once (default 10)
}
