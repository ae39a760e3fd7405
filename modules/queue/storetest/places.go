package storetest

import (
	"math/rand/v2"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// placesMatchASortedList adds and removes random sets of places, many of which share a time and fall among
// each other, and compares random reads with a plain list.
func placesMatchASortedList(f *fixture) {
	const rounds, times, ids = 60, 3, 200
	random := rand.New(rand.NewPCG(1, 2))
	lane := driver.LaneID{1}
	anyPosition := func() driver.Position {
		return driver.Position{At: driver.Time(1 + random.IntN(times)), Job: driver.ID{15: byte(random.IntN(ids))}}
	}
	var want []driver.Position
	for round := range rounds {
		var change driver.Change
		for range random.IntN(100) {
			place := driver.Place{Lane: lane, Position: anyPosition()}
			if slices.Contains(change.Joining, place) || slices.Contains(change.Leaving, place) {
				continue
			}
			if index, stored := slices.BinarySearchFunc(want, place.Position, driver.Position.Compare); stored {
				change.Leaving, want = append(change.Leaving, place), slices.Delete(want, index, index+1)
			} else {
				change.Joining, want = append(change.Joining, place), slices.Insert(want, index, place.Position)
			}
		}
		if round%2 == 0 {
			slices.SortFunc(change.Joining, driver.Place.Compare)
			slices.SortFunc(change.Leaving, driver.Place.Compare)
		}
		f.change(change)

		whole := driver.PlaceQuery{Lane: lane, Before: driver.Position{At: driver.Never}, Limit: times * ids}
		part := driver.PlaceQuery{Lane: lane, After: anyPosition(), Before: anyPosition(), Limit: 1 + random.IntN(ids)}
		part.Descending = random.IntN(2) == 0
		within := slices.DeleteFunc(slices.Clone(want), func(position driver.Position) bool {
			return position.Compare(part.After) <= 0 || position.Compare(part.Before) >= 0
		})
		if part.Descending {
			slices.Reverse(within)
		}
		within = within[:min(len(within), part.Limit)]

		rows := f.read(driver.Query{Places: []driver.PlaceQuery{whole, part}, Counts: []driver.PlaceQuery{part}})
		f.True(slices.Equal(want, rows.Places[0]), "the whole lane in round %d", round)
		f.True(slices.Equal(within, rows.Places[1]), "a part of the lane in round %d", round)
		f.Equal([]int{len(within)}, rows.Counts)
	}
}
