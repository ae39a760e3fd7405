package cron_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/jobmill/jobmill/modules/cron"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	report := func(context.Context, time.Time) error {
		fmt.Println("tick")
		stop()
		return nil
	}

	trigger, err := cron.New(report, cron.Config{Schedule: "* * * * * *", Seconds: true, TimeZone: "Europe/Oslo"})
	if err != nil {
		log.Panic(err)
	}
	err = trigger.Run(ctx)

	fmt.Println(err)
	// Output:
	// tick
	// <nil>
}

func ExampleParse() {
	newYork, _ := cron.LoadLocation("America/New_York")

	schedule, err := cron.Parse("0 2 * * *", newYork)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(schedule.Next(time.Date(2027, 3, 14, 0, 0, 0, 0, newYork)))
	// Output: 2027-03-14 03:00:00 -0400 EDT
}
