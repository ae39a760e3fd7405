package dashboard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
)

// The grid of a workflow's picture, in pixels.
const (
	stepWidth, stepHeight = 176, 52
	columnGap, rowGap     = 84, 16
	labelRise             = 6 // How far a label stands above its arrow.
	arrowLength           = 8
)

// slot is a place in a column. It holds a job's box, or keeps a way clear for the arrows from one job that pass the column.
type slot struct {
	job     queue.ID
	column  int
	passing bool
}

func (s slot) height() int {
	if s.passing {
		return 0
	}
	return stepHeight
}

func columnX(column int) int { return column * (stepWidth + columnGap) }

// layOut puts each job one column past its furthest parent, centres the columns, and draws the arrows around the boxes.
func (w *workflow) layOut() {
	hasFailed := func(s *step) bool { return s.State == queue.Failed || s.State == queue.Expired }
	slices.SortFunc(w.Steps, func(a, b *step) int { return a.ID.Compare(b.ID) })
	failed := slices.DeleteFunc(slices.Clone(w.Steps), func(s *step) bool { return !hasFailed(s) })
	w.Steps = slices.Concat(failed, slices.DeleteFunc(w.Steps, hasFailed)) // They stand at the top of their columns.
	columnOf := map[queue.ID]int{}
	for range w.Steps {
		for _, e := range w.Edges {
			columnOf[e.To] = max(columnOf[e.To], columnOf[e.From]+1)
		}
	}
	middles := w.placeSlots(w.fillColumns(columnOf))
	for _, s := range w.Steps {
		s.X = columnX(columnOf[s.ID])
		s.Y = middles[slot{job: s.ID, column: columnOf[s.ID]}] - stepHeight/2
		w.Width = max(w.Width, s.X+stepWidth)
	}
	for i := range w.Edges {
		w.Edges[i].draw(columnOf, middles)
	}
}

// fillColumns returns the slots of each column from the top: first the ways of the passing arrows, and then the boxes.
func (w *workflow) fillColumns(columnOf map[queue.ID]int) map[int][]slot {
	columns := map[int][]slot{}
	for _, e := range w.Edges {
		for column := columnOf[e.From] + 1; column < columnOf[e.To]; column++ {
			if way := (slot{job: e.From, column: column, passing: true}); !slices.Contains(columns[column], way) {
				columns[column] = append(columns[column], way)
			}
		}
	}
	for _, s := range w.Steps {
		column := columnOf[s.ID]
		columns[column] = append(columns[column], slot{job: s.ID, column: column})
	}
	return columns
}

// placeSlots sets the picture's height, and returns the height of each slot's middle.
func (w *workflow) placeSlots(columns map[int][]slot) (middles map[slot]int) {
	heights := map[int]int{}
	for column, slots := range columns {
		heights[column] = (len(slots) - 1) * rowGap
		for _, s := range slots {
			heights[column] += s.height()
		}
		w.Height = max(w.Height, heights[column])
	}
	middles = map[slot]int{}
	for column, slots := range columns {
		top := (w.Height - heights[column]) / 2
		for _, s := range slots {
			middles[s] = top + s.height()/2
			top += s.height() + rowGap
		}
	}
	return middles
}

// draw curves through each gap between two columns, and runs straight across each column that it passes.
func (e *edge) draw(columnOf map[queue.ID]int, middles map[slot]int) {
	first, last := columnOf[e.From], columnOf[e.To]
	y := middles[slot{job: e.From, column: first}]
	var path strings.Builder
	fmt.Fprintf(&path, "M%d %d", columnX(first)+stepWidth, y)
	for column := first + 1; column <= last; column++ {
		next := slot{job: e.From, column: column, passing: true}
		endX, across := columnX(column)-arrowLength, stepWidth+arrowLength
		if column == last {
			next, across = slot{job: e.To, column: last}, arrowLength-1
		}
		gapX, nextY := columnX(column)-columnGap/2, middles[next]
		fmt.Fprintf(&path, "C%d %d %d %d %d %dh%d", gapX, y, gapX, nextY, endX, nextY, across)
		switch {
		case next.passing: // Arrows crowd together in a gap, but each has a way of its own across a column.
			e.LabelX, e.LabelY = columnX(column)+stepWidth/2, nextY-labelRise/2
		case column == first+1:
			e.LabelX, e.LabelY = gapX, (y+nextY)/2-labelRise
		}
		y = nextY
	}
	const arrowhead = "m-5 -4l5 4l-5 4"
	e.Path = path.String() + arrowhead
	e.Label = map[queue.Condition]string{queue.OnFailure: "on failure", queue.OnEnd: "on any end", queue.AsMember: "in batch"}[e.When]
}
