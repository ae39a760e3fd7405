package engine

import (
	"context"
	"encoding/binary"
	"strings"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// idPart is the start or the end of an id, in a form that is quick to compare with millions of ids.
type idPart struct{ start, end idPattern }

// idPattern has the bits that an id must have wherever mask has a bit.
type idPattern struct {
	mask, bits driver.ID
	possible   bool
}

func newIDPart(text string) idPart {
	const anyID = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	if len(text) > len(anyID) {
		return idPart{}
	}
	return idPart{start: newIDPattern(text + anyID[len(text):]), end: newIDPattern(anyID[:len(anyID)-len(text)] + text)}
}

// newIDPattern reads an id in which x stands for any digit.
func newIDPattern(text string) idPattern {
	maskText := strings.Map(func(r rune) rune {
		switch r {
		case '-':
			return r
		case 'x':
			return '0'
		}
		return 'f'
	}, text)
	mask, maskErr := driver.ParseID(maskText)
	bits, bitsErr := driver.ParseID(strings.ReplaceAll(text, "x", "0"))
	return idPattern{mask: mask, bits: bits, possible: maskErr == nil && bitsErr == nil}
}

func (p *idPattern) matches(id driver.ID) bool {
	const half = len(id) / 2
	word := binary.BigEndian.Uint64
	return p.possible && word(id[:])&word(p.mask[:]) == word(p.bits[:]) && word(id[half:])&word(p.mask[half:]) == word(p.bits[half:])
}

// idPartPositions returns the positions, in any order, of the jobs whose ids start or end as the filter says.
// No index helps with that, so it goes through the places of the lanes, but it reads no job.
func (e *Engine) idPartPositions(
	ctx context.Context, reader driver.Reader, part string, lanes []driver.PlaceQuery, running []driver.Position,
) (found []driver.Position, _ error) {
	const placesAtOnce = 50_000
	wanted := newIDPart(part)
	keep := func(positions []driver.Position) {
		for _, position := range positions {
			if wanted.start.matches(position.Job) || wanted.end.matches(position.Job) {
				found = append(found, position)
			}
		}
	}
	keep(running)
	for len(lanes) > 0 {
		each := placesAtOnce/len(lanes) + 1
		for i := range lanes {
			lanes[i].Limit = each
		}
		rows, err := e.Read(ctx, reader, &driver.Query{Places: lanes})
		if err != nil {
			return nil, err
		}
		var unfinished []driver.PlaceQuery
		for i, positions := range rows.Places {
			keep(positions)
			if len(positions) == each {
				unfinished = append(unfinished, past(lanes[i], positions[each-1], false))
			}
		}
		lanes = unfinished
	}
	return found, nil
}
