package eventhub_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/eventhub"
)

type Order struct{ ID int }

func count(ctx context.Context, orders []Order) error {
	fmt.Println(len(orders), "orders from partition", eventhub.EventFrom(ctx).Partition)
	return nil
}

func skipUndecodable(_ context.Context, event *eventhub.Event, err error) error {
	if errors.Is(err, broker.ErrUndecodable) {
		log.Printf("skipping event %d of partition %s", event.SequenceNumber, event.Partition)
		return eventhub.Skip
	}
	return nil
}

func Example() {
	const connectionString = "Endpoint=sb://shop.invalid/;SharedAccessKeyName=listen;SharedAccessKey=key"
	checkpoints, _ := container.NewClientWithNoCredential("https://shop.invalid/checkpoints", nil)
	ctx, stop := context.WithCancel(context.Background())
	stop() // There is no broker here.

	consumer, err := eventhub.NewBatch(count, eventhub.Config{
		Connection:   broker.Connection{ConnectionString: connectionString},
		EventHubName: "orders",
		Checkpoints:  checkpoints,
		OnError:      skipUndecodable,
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

	sender, err := eventhub.NewSender[Order](eventhub.SenderConfig{
		Sending:      broker.Sending{Connection: broker.Connection{ConnectionString: connectionString}},
		EventHubName: "orders",
	})
	if err != nil {
		log.Panic(err)
	}
	defer sender.Close(context.Background())
	err = sender.SendWith(ctx, Order{ID: 17}, eventhub.Header{PartitionKey: "acme"})

	fmt.Println(errors.Is(err, context.Canceled))
	// Output: true
}
