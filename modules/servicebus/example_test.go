package servicebus_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"go.uber.org/dig"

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

func ExampleSender() {
	const connectionString = "Endpoint=sb://shop.invalid/;SharedAccessKeyName=send;SharedAccessKey=key"
	ctx, stop := context.WithCancel(context.Background())
	stop() // There is no broker here.

	sender, err := servicebus.NewSender[Order](servicebus.SenderConfig{
		Sending:   broker.Sending{Connection: broker.Connection{ConnectionString: connectionString}},
		QueueName: "orders",
	})
	if err != nil {
		log.Panic(err)
	}
	defer sender.Close(context.Background())
	err = sender.SendWith(ctx, Order{ID: 17}, servicebus.Header{SessionID: "acme", At: time.Now().Add(time.Hour)})

	fmt.Println(errors.Is(err, context.Canceled))
	// Output: true
}

func ExampleProvideSender() {
	providers := []func(*dig.Container) error{
		servicebus.ProvideSender[Order]("Orders", servicebus.SenderConfig{}), // Constructors take a *servicebus.Sender[Order].
	}
	fmt.Println(providers[0](dig.New()))
	// Output: <nil>
}
