package work_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/work"
)

func ExampleChain() {
	send := func(_ context.Context, address string) error {
		if address == "" {
			return work.Permanent(errors.New("no address"))
		}
		fmt.Println("sent to", address)
		return nil
	}
	announce := func(next work.Handler[string]) work.Handler[string] {
		return func(ctx context.Context, address string) error {
			fmt.Println("attempt", work.Attempt(ctx))
			return next(ctx, address)
		}
	}
	handler := work.Chain(send, announce)

	runner, err := work.NewRunner(handler, work.Config{Policy: work.Policy{MaxAttempts: 3}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(runner.Do(context.Background(), "ada@example.com").Verdict)
	fmt.Println(runner.Do(context.Background(), "").Verdict)
	// Output:
	// attempt 1
	// sent to ada@example.com
	// succeeded
	// attempt 1
	// failed
}
