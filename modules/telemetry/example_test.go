package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/jobmill/jobmill/modules/telemetry"
)

func Example() {
	var console strings.Builder
	pipeline, err := telemetry.New(telemetry.Config{
		JobName:    "archive",
		Dimensions: telemetry.Dimensions{"Region": "east"},
		Console:    &console,
	})
	if err != nil {
		log.Fatal(err)
	}
	logger := telemetry.Source(pipeline.Logger(), "database")
	logger.Info("connecting", "to", "Server=db;Password=hunter2")

	_, line, _ := strings.Cut(console.String(), " ") // Without the time.
	fmt.Print(line)
	fmt.Println(pipeline.Shutdown(context.Background()))
	// Output:
	// level=INFO msg=connecting Region=east SourceContext=database to="Server=db;Password=***"
	// <nil>
}
