//go:build linux

package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// flowEvent is the first word of a line about a flow. Its number and a value follow.
type flowEvent string

// Times are in nanoseconds, on the one clock that all the processes share.
const (
	flowAccepted  flowEvent = "accepted"
	flowRan       flowEvent = "ran"    // The first step's function ran, in an attempt that began at that time.
	flowStored    flowEvent = "stored" // That step had returned by that time,
	flowToken     flowEvent = "token"  // with that result.
	flowSignalled flowEvent = "signalled"
	flowReceived  flowEvent = "received"
	flowTimedOut  flowEvent = "timedout"
	flowUndid     flowEvent = "undid" // A digit follows: that compensation ran at that time.
)

// flowStory is what has been said of one flow.
type flowStory struct {
	accepted, signalled, received, timedOut bool

	lastRan, firstStored, token int64
	firstUndid                  [compensations]int64
	writes                      int
}

func (l *ledger) story(n int64) *flowStory {
	if l.flows[n] == nil {
		l.flows[n] = &flowStory{}
	}
	return l.flows[n]
}

func (l *ledger) hearFlow(line string) {
	var event flowEvent
	var n, value int64
	if _, err := fmt.Sscan(line, &event, &n, &value); err != nil {
		l.broken("a child's line is unreadable", line)
		return
	}
	story := l.story(n)
	earliest := func(at *int64) { *at = min(value, cmp.Or(*at, value)) }
	switch event {
	case flowAccepted:
		story.accepted = true
	case flowRan:
		story.lastRan = max(story.lastRan, value)
	case flowStored:
		earliest(&story.firstStored)
	case flowToken:
		story.token = cmp.Or(story.token, value)
		if story.token != value {
			l.broken("a stored step ran again", n)
		}
	case flowSignalled:
		story.signalled = true
	case flowReceived:
		story.received = true
	case flowTimedOut:
		story.timedOut = true
	default:
		which, _ := strconv.Atoi(strings.TrimPrefix(string(event), string(flowUndid)))
		earliest(&story.firstUndid[which])
	}
}

// auditFlows runs once all is quiet, and returns a summary.
func (l *ledger) auditFlows() string {
	var accepted, received, timedOut, undone int
	count := func(total *int, applies bool) {
		if applies {
			*total++
		}
	}
	for n, story := range l.flows {
		for promise, broken := range map[string]bool{
			"a stored step ran again":                  story.firstStored != 0 && story.lastRan > story.firstStored,
			"a signal was lost":                        story.signalled && (story.timedOut || !story.received),
			"a transactional step did not happen once": story.writes != 1,
			"compensations did not run in order":       !story.undoneInOrder(n%endings != succeeds),
		} {
			if broken {
				l.broken(promise, n)
			}
		}
		count(&accepted, story.accepted)
		count(&received, story.received)
		count(&timedOut, story.timedOut)
		count(&undone, story.firstUndid[0] != 0)
	}
	if accepted == 0 {
		l.broken("no flow was accepted", 0)
	}
	return fmt.Sprintf("%d flows accepted: %d got their signal, %d timed out, %d were undone", accepted, received, timedOut, undone)
}

// undoneInOrder reports whether every compensation first ran after the one registered next, or none ran if none was due.
func (s *flowStory) undoneInOrder(due bool) bool {
	for i, at := range s.firstUndid {
		if (at != 0) != due || due && i > 0 && at > s.firstUndid[i-1] {
			return false
		}
	}
	return true
}
