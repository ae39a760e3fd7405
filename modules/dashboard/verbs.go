package dashboard

import "github.com/jobmill/jobmill/modules/queue"

// verb is an action on jobs, as the API names it and as a page words it.
type verb struct {
	action              queue.Action
	Name, Label, Effect string
}

func verbs() []verb {
	return []verb{
		{queue.Retry, "retry", "Retry",
			"A retried job runs again with a fresh set of attempts, and revives the jobs that were cancelled for its sake."},
		{queue.RunNow, "run", "Run now",
			"A scheduled job becomes ready without waiting for its time."},
		{queue.Cancel, "cancel", "Cancel",
			"A running handler is told to stop, and jobs that wait for a cancelled job's success are cancelled too."},
		{queue.Delete, "delete", "Delete",
			"A deleted job loses its payload, errors and log. This cannot be undone."},
	}
}

// States returns the names of the states that the verb applies to.
func (v verb) States() (names []string) {
	for _, state := range v.action.States() {
		names = append(names, state.String())
	}
	return names
}

func parseVerb(name string) (verb, error) {
	for _, v := range verbs() {
		if v.Name == name {
			return v, nil
		}
	}
	return verb{}, invalid("%.40q is not an action. Use retry, run, cancel or delete.", name)
}
