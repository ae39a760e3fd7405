package broker_test

import (
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/broker"
)

func ExampleDecode() {
	var order struct {
		Placed time.Time
		Within time.Duration
	}
	err := broker.Decode([]byte(`{"placed": "2027-01-02T03:04:05", "within": "00:30:00"}`), &order)

	fmt.Println(order.Placed, order.Within, err)
	// Output: 2027-01-02 03:04:05 +0000 UTC 30m0s <nil>
}
