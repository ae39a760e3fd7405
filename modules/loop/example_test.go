package loop_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/loop"
)

func Example() {
	l, err := loop.New(func(context.Context) (loop.Job, error) {
		fmt.Println("init")
		return loop.JobFunc(func(context.Context) error {
			fmt.Println("run")
			return nil
		}), nil
	}, loop.Config{Once: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(l.Run(context.Background()))
	// Output:
	// init
	// run
	// <nil>
}
