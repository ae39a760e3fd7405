package work

// InHalves is how a trigger finds the item at fault in a call that has failed. It gives deliver the first half of
// the items, and then the second, unless deliver has returned false. If a half fails too, deliver splits it again.
func InHalves[Items ~[]T, T any](items Items, deliver func(half Items) (goOn bool)) bool {
	middle := len(items) / 2
	return deliver(items[:middle:middle]) && deliver(items[middle:])
}
