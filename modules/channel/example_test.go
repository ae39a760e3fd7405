package channel_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/channel"
	"github.com/jobmill/jobmill/modules/work"
)

func send(_ context.Context, address string) error {
	if address == "nobody" {
		return work.Permanent(errors.New("no such mailbox"))
	}
	fmt.Println("sent to", address)
	return nil
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	mail, err := channel.New(send, channel.Config[string]{
		OnError: func(_ context.Context, address string, err error) { fmt.Println(address, "failed:", err) },
	})
	if err != nil {
		log.Panic(err)
	}
	err = errors.Join(mail.Write(ctx, "ada"), mail.Write(ctx, "nobody"))

	stop() // Run drains the channel, and returns.
	fmt.Println(err, mail.Run(ctx))
	// Output:
	// sent to ada
	// nobody failed: no such mailbox
	// <nil> <nil>
}
