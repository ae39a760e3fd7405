package flagrefresh_test

import (
	"context"
	"fmt"

	"github.com/jobmill/jobmill/modules/flagrefresh"
)

func Example() {
	ctx := context.Background()

	flags, err := flagrefresh.New(flagrefresh.File("testdata/flags.json"), flagrefresh.Config{})
	if err != nil {
		panic(err)
	}
	if err := flags.Start(ctx); err != nil {
		panic(err)
	}
	defer flags.Stop()

	fmt.Println(flags.Enabled("Search.NewRanking", false))
	fmt.Println(flags.InFlight("Search.Preview", &flagrefresh.User{Email: "bo@example.com"}, false))
	// Output:
	// true
	// true
}
