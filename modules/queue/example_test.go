package queue_test

import (
	"fmt"

	"github.com/jobmill/jobmill/modules/queue"
)

// Examples that run jobs need a store, and so are in the sqlitestore and queuetest modules.
func ExampleKind_Job() {
	const Resize = queue.Kind[string]("resize")
	first, second := Resize.Job("a.png"), Resize.Job("b.png", queue.Priority(1))

	id, err := queue.ParseID(first.ID().String())
	fmt.Println(id == first.ID(), err)
	fmt.Println(first.ID().Compare(second.ID()))
	// Output:
	// true <nil>
	// -1
}
