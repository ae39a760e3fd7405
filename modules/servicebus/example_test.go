package servicebus_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/servicebus"
)

type Order struct{ ID int }

func ship(ctx context.Context, order Order) error {
	fmt.Println(order.ID, servicebus.MessageFrom(ctx).Properties["tenant"])
	return nil
}

func Example() {
	const connectionString = "Endpoint=sb://shop.invalid/;SharedAccessKeyName=listen;SharedAccessKey=key"
	ctx, stop := context.WithCancel(context.Background())
	stop() // There is no broker here.

	consumer, err := servicebus.New(ship, servicebus.Config{
		Connection:  broker.Connection{ConnectionString: connectionString},
		QueueName:   "orders",
		Concurrency: 16,
	})
	if err != nil {
		log.Panic(err)
	}
	err = consumer.Run(ctx)

	fmt.Println(err)
	// Output: <nil>
}
