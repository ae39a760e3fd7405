package engine

import (
	"context"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// order returns how a list compares its positions.
func order(descending bool) func(a, b driver.Position) int {
	if descending {
		return func(a, b driver.Position) int { return b.Compare(a) }
	}
	return driver.Position.Compare
}

// merge returns the first positions among several lanes. It reads a little of each, and then more only of
// those that can still reach the page, so a page costs about the same among ten lanes or ten thousand.
func (e *Engine) merge(
	ctx context.Context, reader driver.Reader, lanes []driver.PlaceQuery, limit int, descending bool,
) ([]driver.Position, error) {
	compare := order(descending)
	var page []driver.Position
	for each := 0; len(lanes) > 0; {
		each = min(max(2*limit/len(lanes)+1, 4*each), limit)
		for i := range lanes {
			lanes[i].Limit, lanes[i].Descending = each, descending
		}
		rows, err := e.Read(ctx, reader, &driver.Query{Places: lanes})
		if err != nil {
			return nil, err
		}
		page = append(page, slices.Concat(rows.Places...)...)
		slices.SortFunc(page, compare)
		page = page[:min(len(page), limit)]

		var unfinished []driver.PlaceQuery
		for i, positions := range rows.Places {
			if len(positions) < each {
				continue
			}
			last := positions[each-1]
			if len(page) == limit && compare(last, page[limit-1]) >= 0 {
				continue
			}
			unfinished = append(unfinished, past(lanes[i], last, descending))
		}
		lanes = unfinished
	}
	return page, nil
}

// past narrows a query to what comes after a position in the list's order.
func past(query driver.PlaceQuery, position driver.Position, descending bool) driver.PlaceQuery {
	if descending && position.Compare(query.Before) < 0 {
		query.Before = position
	}
	if !descending && position.Compare(query.After) > 0 {
		query.After = position
	}
	return query
}
